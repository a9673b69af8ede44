"""What a port may add to the user's tree. It writes the definitions that are used into one file, device_compat.py.

For a port to one vendor, the constants are written out and each `if ACCELERATOR ...` is settled, so none has an `else`.
"""
