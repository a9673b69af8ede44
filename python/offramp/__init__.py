"""The parts of offramp that live inside the training process."""
