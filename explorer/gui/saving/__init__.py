"""What every kind of output shares: the strip of jobs, suggested names, and the guard on open files."""
