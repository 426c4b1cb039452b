"""Prints the facts of the GPU and its driver, and times a load, a launch, a wait and copies.

All but the last two rows call the driver directly, so they hold even if Pliant fails. Each call
through ctypes adds a microsecond or two.
"""

import ctypes
from collections.abc import Iterator
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

import numpy as np
from harness import new_parser, print_table, progress, seconds, steady_seconds

Row = tuple[str, object]

# The numbers are those of CUdevice_attribute.
ATTRIBUTES = {
    "Compute capability, major": 75,
    "Compute capability, minor": 76,
    "Multiprocessors": 16,
    "Most shared bytes of a block": 97,
    "Has memory pools": 115,
}
ADD_ONE = b"""
.version 7.8
.target sm_80
.address_size 64
.visible .entry add_one(.param .u64 counter) {
  .reg .b64 %address;
  .reg .b32 %count;
  ld.param.u64 %address, [counter];
  ld.global.u32 %count, [%address];
  add.u32 %count, %count, 1;
  st.global.u32 [%address], %count;
  ret;
}
"""
LAUNCHES = 200


class Driver:
    """Makes the first GPU's context current. Calling it calls a function of the driver API."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL("libcuda.so.1")
        context = c_void_p()
        self("cuInit", 0)
        self("cuDevicePrimaryCtxRetain", byref(context), 0)
        self("cuCtxSetCurrent", context)

    def __call__(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, name)(*arguments):
            text = ctypes.c_char_p()
            self.library.cuGetErrorString(status, byref(text))
            raise RuntimeError(f"{name} gives the error {status}: {text.value!r}")

    def allocate(self, size: int) -> c_uint64:
        address = c_uint64()
        self("cuMemAlloc_v2", byref(address), c_size_t(size))
        return address


def facts(driver: Driver) -> Iterator[Row]:
    name, number, size = ctypes.create_string_buffer(256), c_int(), c_size_t()
    driver("cuDeviceGetName", name, len(name), 0)
    yield "Name", name.value.decode()
    driver("cuDriverGetVersion", byref(number))
    yield "CUDA version of the driver", f"{number.value // 1000}.{number.value % 1000 // 10}"
    driver("cuDeviceTotalMem_v2", byref(size), 0)
    yield "Memory, GiB", size.value >> 30
    for label, attribute in ATTRIBUTES.items():
        driver("cuDeviceGetAttribute", byref(number), attribute, 0)
        yield label, number.value


def launches(driver: Driver) -> Iterator[Row]:
    module, function, counter, count = c_void_p(), c_void_p(), driver.allocate(4), c_int(0)
    parameters = (c_void_p * 1)(ctypes.addressof(counter))

    def load() -> None:
        driver("cuModuleLoadData", byref(module), ADD_ONE)
        driver("cuModuleGetFunction", byref(function), module, b"add_one")

    def launch_and_wait(times: int) -> None:
        for _ in range(times):
            driver("cuLaunchKernel", function, 1, 1, 1, 1, 1, 1, 0, None, parameters, None)
        driver("cuCtxSynchronize")

    yield "First load of a module, ms", f"{1e3 * seconds(load):.1f}"
    driver("cuMemcpyHtoD_v2", counter, byref(count), c_size_t(4))
    launch_and_wait(LAUNCHES)
    driver("cuMemcpyDtoH_v2", byref(count), counter, c_size_t(4))
    assert count.value == LAUNCHES, f"{LAUNCHES} launches have counted to {count.value}"
    yield "Launch, µs", f"{1e6 * steady_seconds(lambda: launch_and_wait(LAUNCHES)) / LAUNCHES:.1f}"
    yield "Launch and wait, µs", f"{1e6 * steady_seconds(lambda: launch_and_wait(1)):.1f}"


def copies(driver: Driver, size: int) -> Iterator[Row]:
    sent = np.arange(size // 4, dtype=np.int32)
    received = np.zeros_like(sent)
    first, second = driver.allocate(size), driver.allocate(size)

    def time_of(name: str, target: object, source: object, count: int) -> float:
        def copy() -> None:
            driver(name, target, source, c_size_t(count))
            driver("cuCtxSynchronize")

        return steady_seconds(copy)

    download = "cuMemcpyDtoH_v2", c_void_p(received.ctypes.data), second
    for label, *copy in (
        ("to the GPU", "cuMemcpyHtoD_v2", first, c_void_p(sent.ctypes.data)),
        ("on the GPU", "cuMemcpyDtoD_v2", second, first),
        ("to the host", *download),
    ):
        yield f"Copy of {size >> 20} MiB {label}, GB/s", f"{size / time_of(*copy, size) / 1e9:.1f}"
    np.testing.assert_array_equal(received, sent)
    yield "Copy of 4 bytes to the host, µs", f"{1e6 * time_of(*download, 4):.1f}"


def calls() -> Iterator[Row]:
    import pliant

    double = pliant.jit(lambda x: 2 * x, "n", compiler_options={"device": "cuda"})
    x = np.arange(1000, dtype=np.float32)
    double(x[:0].astype(np.int32))  # This starts JAX and LLVM.
    yield "Pliant's first call, ms", f"{1e3 * seconds(lambda: double(x)):.1f}"
    yield "Pliant's call on a host array, µs", f"{1e6 * steady_seconds(lambda: double(x)):.1f}"
    np.testing.assert_array_equal(double(x), 2 * x)
    assert pliant.stats()["gpu_launches"] > 0


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--small", action="store_true", help="use sizes that suit the emulator")
    size = (1 if parser.parse_args().small else 256) << 20
    driver, rows = Driver(), []
    for part in facts(driver), launches(driver), copies(driver, size), calls():
        for row in part:
            rows.append(row)
            progress(*row)
    print_table(["GPU", "Value"], rows)


if __name__ == "__main__":
    main()
