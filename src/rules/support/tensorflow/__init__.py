"""The sources of npu_compat.py and npu_compat_v1.py.

The first is cut from eager.py and the second from graph.py. Those two define the same basic names, on which the other
parts build. Everything here must run on Python 3.7, as TensorFlow 1.15 does.
"""
