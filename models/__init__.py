"""What runs at inference. It imports nothing else of headzoo, so that a copy can travel with a model."""
