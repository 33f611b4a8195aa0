"""What is asked of the change itself, once the tests have nothing against it.

Is there code in it? Does a witness exercise that code? Was the code fitted to the tests? And which
lines should a person review? `verdict` asks these in turn.
"""
