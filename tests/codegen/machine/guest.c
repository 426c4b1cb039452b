// The AArch64 program that runs a test's machine code under QEMU. It reads calls from stdin until
// that closes, and has the host do the work of the C library.

#include "protocol.h"

enum { kRead = 63, kWrite = 64, kExit = 93, kMmap = 222, kMprotect = 226 };
enum { kReadWrite = 3, kReadWriteExecute = 7, kSharedFixed = 0x11, kPrivateAnonymous = 0x22 };

static int64_t system_call(int64_t number, int64_t a, int64_t b, int64_t c, int64_t d, int64_t e) {
  register int64_t x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
  register int64_t x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
  register int64_t x5 __asm__("x5") = 0;
  __asm__ volatile("svc 0"
                   : "+r"(x0)
                   : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                   : "memory");
  return x0;
}

static void transfer(int64_t direction, void* message, int64_t bytes) {
  if (system_call(direction, 0, (int64_t)message, bytes, 0, 0) != bytes)
    system_call(kExit, 0, 0, 0, 0, 0);
}

static double ask_host(int64_t import, double x, double y) {
  struct Reply reply = {import, x, y};
  transfer(kWrite, &reply, sizeof reply);
  transfer(kRead, &x, sizeof x);
  return x;
}

#define IMPORT(index) \
  static double import##index(double x, double y) { return ask_host(index, x, y); }
IMPORT(0)
IMPORT(1)
IMPORT(2)
IMPORT(3)
IMPORT(4)
IMPORT(5)
IMPORT(6)
IMPORT(7)

static double (*const imports[kImports])(double, double) = {import0, import1, import2, import3,
                                                            import4, import5, import6, import7};

typedef void Entry(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

void serve(void) {
  int64_t memory;
  transfer(kRead, &memory, sizeof memory);
  system_call(kMmap, memory, (int64_t)kSlots * kSlotBytes, kReadWrite, kSharedFixed, kMemoryFile);
  for (int64_t slot = 1; slot <= kSlots; ++slot) {
    system_call(kMprotect, memory + slot * kSlotBytes - kGuardBytes, kGuardBytes, 0, 0, 0);
  }
  const void* table = imports;
  transfer(kWrite, &table, sizeof table);

  const uint64_t flush_denormals = 1 << 24;
  __asm__ volatile("msr fpcr, %0" : : "r"(flush_denormals));
  char* code =
      (char*)system_call(kMmap, 0, kMaxCodeBytes, kReadWriteExecute, kPrivateAnonymous, -1) +
      kCodeOffset;
  for (;;) {
    struct Call call;
    transfer(kRead, &call, sizeof call);
    // QEMU notices that code has changed only if the guest itself writes it.
    for (uint64_t i = 0; i < call.code_bytes; ++i) code[i] = ((const char*)call.code)[i];
    const uint64_t* a = call.arguments;
    ((Entry*)code)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
    struct Reply reply = {kReturned, 0, 0};
    transfer(kWrite, &reply, sizeof reply);
  }
}
