"""Reading of data files. `reader.read_table` is the entry point, and `formats.FORMATS` lists the file formats."""
