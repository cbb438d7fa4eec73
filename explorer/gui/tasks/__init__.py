"""Work that runs off the window's thread, and the memory that it leaves."""
