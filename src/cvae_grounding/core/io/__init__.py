"""Reading and writing files, pictures and videos."""
