"""`anymo doctor`: checks that a workspace and its clients work, and changes nothing."""
