"""Sources of sound, and the windows that are cut from them."""
