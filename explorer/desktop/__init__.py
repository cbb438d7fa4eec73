"""The file types that the desktop hands to the window, and registering them for one user."""
