"""What is asked of the change itself, once the tests have nothing against it.

Is there code in it? Does a witness exercise that code? And which lines should a person review?
"""
