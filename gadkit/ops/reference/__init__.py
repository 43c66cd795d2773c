"""Each op's definition in plain torch: the tests' oracle, and what float64 and devices without kernels run.

They are written to be read. They list every linked pair, even of a shared key, and hold an entries × width tensor.
"""
