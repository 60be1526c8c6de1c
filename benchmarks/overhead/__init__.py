"""The same trials by kubetrial and by a bare kubectl script."""
