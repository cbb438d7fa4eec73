from tests.convert.layer_cases import CASES as CASES  # MOVED
from tests.convert.layer_cases import models as models  # MOVED
