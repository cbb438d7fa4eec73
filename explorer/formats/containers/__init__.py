"""Files that hold other files: archives, compressed streams and pickled bytes."""
