"""The quick samplers: dirinet's own Gibbs kernel, and nutpie on a PyTensor density."""
