"""Between stored rows and the arrays and hierarchies that the libraries compute on."""
