"""TensorFlow's start-up, and the forms of the heavy operations that suit each device."""
