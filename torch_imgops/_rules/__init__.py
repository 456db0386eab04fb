"""What each op accepts, and the dtype, shape and strides of its result.

Each rule stands once, and serves the fake implementation, the reference and the kernels.
"""
