"""Has a client load its CUDA libraries, calls those, and prints what is then in the process.

The argument names the client. No library is loaded here: each must already be there.
"""

from __future__ import annotations

import ctypes
import json
import sys
from collections.abc import Callable
from ctypes import byref, c_double, c_float, c_size_t, c_void_p
from typing import Any

assert sys.platform == "win32"
SYSTEM = ctypes.WinDLL("kernel32")
SYSTEM.GetCurrentProcess.restype = c_void_p


def modules() -> dict[str, int]:
    handles, size = (c_void_p * 2048)(), ctypes.c_uint32()
    process = c_void_p(SYSTEM.GetCurrentProcess())
    SYSTEM.K32EnumProcessModules(process, handles, ctypes.sizeof(handles), byref(size))
    found = {}
    for handle in handles[: size.value // 8]:
        path = ctypes.create_unicode_buffer(1024)
        SYSTEM.GetModuleFileNameW(c_void_p(handle), path, len(path))
        found[path.value] = handle
    return found


def caller(start: str) -> Callable[..., None]:
    """Calls functions of the loaded DLL whose name starts like this, and checks their statuses."""
    path, handle = next(it for it in modules().items() if it[0].split("\\")[-1].startswith(start))
    library = ctypes.CDLL(path, handle=handle)

    def call(name: str, *arguments: object) -> None:
        status = library[name](*arguments)
        assert status == 0, f"{name} gave {status}"

    return call


def to_device(values: list[float]) -> c_void_p:
    hip, pointer = caller("amdhip64"), c_void_p()
    hip("hipMalloc", byref(pointer), c_size_t(16))
    hip("hipMemcpyHtoD", pointer, (c_float * 4)(*values), c_size_t(16))
    return pointer


def to_host(pointer: c_void_p) -> list[float]:
    values = (c_float * 4)()
    caller("amdhip64")("hipMemcpyDtoH", values, pointer, c_size_t(16))
    return list(values)


def gemm() -> list[float]:
    blas, handle, one, zero = caller("cublas64"), c_void_p(), c_float(1), c_float(0)
    blas("cublasCreate_v2", byref(handle))
    a, b, c = to_device([1, 2, 3, 4]), to_device([5, 6, 7, 8]), to_device([0] * 4)
    blas("cublasSgemm_v2", handle, 0, 0, 2, 2, 2, byref(one), a, 2, b, 2, byref(zero), c, 2)
    return to_host(c)


def relu() -> list[float]:
    dnn, one, zero = caller("cudnn64"), byref(c_float(1)), byref(c_float(0))
    handle, tensor, activation = c_void_p(), c_void_p(), c_void_p()
    dnn("cudnnCreate", byref(handle))
    dnn("cudnnCreateTensorDescriptor", byref(tensor))
    dnn("cudnnSetTensor4dDescriptor", tensor, 0, 0, 1, 1, 2, 2)
    dnn("cudnnCreateActivationDescriptor", byref(activation))
    dnn("cudnnSetActivationDescriptor", activation, 1, 0, c_double(0))
    x, y = to_device([-1, 2, -3, 4]), to_device([9] * 4)
    dnn("cudnnActivationForward", handle, activation, one, tensor, x, zero, tensor, y)
    return to_host(y)


def load(name: str) -> Any:
    return __import__(name, fromlist=["_"])


def with_faster_whisper() -> dict[str, object]:
    load("faster_whisper")
    load("ctranslate2").get_cuda_device_count()
    return {"gemm": gemm()}


def with_onnxruntime() -> dict[str, object]:
    # A plain import, so that PyInstaller sees it.
    import onnxruntime  # type: ignore[import-not-found]

    # A model of one Relu. The provider loads, and then finds that the stand-in is no real driver.
    node = b"\x0a\x0c\x0a\x01x\x12\x01y\x22\x04Relu"
    values = b"".join(it + b"\x12\x04\x0a\x02\x08\x01" for it in (b"Z\t\n\x01x", b"b\t\n\x01y"))
    graph = node + b"\x12\x01g" + values
    model = b"\x08\x08\x42\x02\x10\x0e\x3a" + bytes([len(graph)]) + graph
    onnxruntime.InferenceSession(model, providers=["CUDAExecutionProvider"])
    assert any(path.endswith("providers_cuda.dll") for path in modules())
    return {"gemm": gemm(), "relu": relu()}


def with_cupy() -> dict[str, object]:
    load("cupy.fft")
    load("cupy.cuda.cufft")
    for name in ("cublas", "cusolver", "cusparse", "curand"):
        load("cuda.pathfinder").load_nvidia_dynamic_lib(name)
    nvrtc = load("cupy_backends.cuda.libs.nvrtc")
    program = nvrtc.createProgram('extern "C" __global__ void k() {}', "k.cu", [], [])
    nvrtc.compileProgram(program, ["-arch=sm_85"])
    return {"gemm": gemm(), "cubin is PTX": b".target sm_86" in nvrtc.getCUBIN(program)}


def with_torch() -> dict[str, object]:
    is_on = load("torch").backends.cuda.mem_efficient_sdp_enabled()
    return {"gemm": gemm(), "efficient attention": is_on}


CLIENTS = {
    "torch": with_torch,
    "faster-whisper": with_faster_whisper,
    "onnxruntime": with_onnxruntime,
    "cupy": with_cupy,
}
print(json.dumps({"results": CLIENTS[sys.argv[1]](), "modules": list(modules())}))
