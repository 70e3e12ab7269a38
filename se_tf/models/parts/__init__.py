"""What the models share. Like them, it uses Keras alone and runs on any of its backends."""
