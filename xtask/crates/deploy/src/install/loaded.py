"""Prints the path of each named DLL that this Python has loaded."""

import ctypes
import json
import sys

if sys.platform == "win32":
    system = ctypes.WinDLL("kernel32")
    system.GetModuleHandleW.restype = ctypes.c_void_p
    paths = {}
    for name in sys.argv[1:]:
        module, path = system.GetModuleHandleW(name), ctypes.create_unicode_buffer(32768)
        if module and system.GetModuleFileNameW(ctypes.c_void_p(module), path, len(path)):
            paths[name] = path.value
    print(json.dumps(paths))
