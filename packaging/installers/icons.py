"""The program's icon in each system's format, drawn from the SVG."""

from pathlib import Path

from PIL import Image
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

from explorer.core.resources import resource

SIZES = (16, 24, 32, 48, 64, 128, 256)


def drawn(size: int) -> Image.Image:
    image = QImage(size, size, QImage.Format.Format_RGBA8888)
    image.fill(0)
    with QPainter(image) as painter:
        QSvgRenderer(str(resource("icons/app.svg"))).render(painter)
    return Image.frombytes("RGBA", (size, size), bytes(image.constBits()))


def save(path: Path) -> Path:
    """An .ico or .icns file, with each size drawn afresh so that small ones stay sharp."""
    sizes = (*SIZES, 512, 1024) if path.suffix == ".icns" else SIZES
    *smaller, largest = map(drawn, sizes)
    path.parent.mkdir(parents=True, exist_ok=True)
    largest.save(path, append_images=smaller)
    return path
