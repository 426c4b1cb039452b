// A PJRT client without Python, which makes the calls that GoMLX makes through its package go-xla,
// in that order and with the same fields left null. It prints what it gets.
//
// usage: gomlx_client path/to/pjrt_c_api_pliant_plugin.so
//
// The structs are written out from PJRT's interface, version 0.104. They share nothing with the
// plugin's own, so that a mistake in those shows here.

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The places of the functions in PJRT's table.
enum Function {
  Error_Destroy = 0,
  Error_Message = 1,
  Error_GetCode = 2,
  Plugin_Initialize = 3,
  Plugin_Attributes = 4,
  Event_Destroy = 5,
  Event_Await = 8,
  Client_Create = 10,
  Client_Destroy = 11,
  Client_PlatformName = 12,
  Client_ProcessIndex = 13,
  Client_PlatformVersion = 14,
  Client_AddressableDevices = 16,
  Client_Compile = 20,
  Client_DefaultDeviceAssignment = 21,
  Client_BufferFromHostBuffer = 22,
  Device_IsAddressable = 30,
  Device_LocalHardwareId = 31,
  Executable_Destroy = 40,
  Executable_Name = 41,
  Executable_NumOutputs = 44,
  LoadedExecutable_Destroy = 50,
  LoadedExecutable_GetExecutable = 51,
  LoadedExecutable_Execute = 55,
  Buffer_Destroy = 58,
  Buffer_ElementType = 59,
  Buffer_Dimensions = 60,
  Buffer_Device = 65,
  Buffer_CopyToDevice = 69,
  Buffer_ToHostBuffer = 70,
  Buffer_UnsafePointer = 73,
  Client_CreateViewOfDeviceBuffer = 93,
  Executable_GetCompiledMemoryStats = 96,
  Buffer_Bitcast = 131,
};

enum { kS32 = 4, kF32 = 11 };
enum { kString, kInteger, kIntegers, kFloat, kBool };

typedef struct {
  size_t struct_size;
  void* extensions;
} Header;

typedef struct {
  Header header, version_header;
  int major, minor;
  void* (*functions[])(void* args);
} Api;

typedef struct {
  const char* data;
  size_t size;
} Text;

typedef struct {
  Header header;
  Text name;
  int type;
  union {
    const void* pointer;
    int64_t integer;
    float real;
    bool flag;
  };
  size_t count;
} NamedValue;

#define TEXT(literal) {literal, sizeof(literal) - 1}
// Declares `args`, a struct of arguments that has these fields after its header, all zero.
#define ARGS(...)  \
  struct {         \
    Header header; \
    __VA_ARGS__;   \
  } args = {{sizeof args}}

static const Api* api;
static void* client;
static void* devices[2];

static void command(enum Function function, void* subject) {
  ARGS(void* subject);
  args.subject = subject;
  if (api->functions[function](&args) != NULL) exit(2);
}

// Prints the error, if there is one, and gives whether the call succeeded.
static bool attempt(enum Function function, void* arguments) {
  void* error = api->functions[function](arguments);
  if (error == NULL) return true;
  ARGS(void* error; union {
    Text message;
    int code;
  });
  args.error = error;
  api->functions[Error_GetCode](&args);
  printf("error %d: ", args.code);
  api->functions[Error_Message](&args);
  printf("%.*s\n", (int)args.message.size, args.message.data);
  command(Error_Destroy, error);
  return false;
}

static void call(enum Function function, void* arguments) {
  if (!attempt(function, arguments)) exit(1);
}

typedef union {
  Text text;
  struct {
    void* pointer;
    size_t count;
  };
  size_t size;
  int integer;
  bool flag;
} Answer;

static Answer ask(enum Function function, void* subject) {
  ARGS(void* subject; Answer answer);
  args.subject = subject;
  call(function, &args);
  return args.answer;
}

static void wait_for(void* event) {
  command(Event_Await, event);
  command(Event_Destroy, event);
}

// GoMLX opens each plugin that it finds and closes it again, before it opens the one that it wants.
static void* open_plugin(const char* path) {
  void* library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
  if (library == NULL) {
    puts(dlerror());
    exit(1);
  }
  api = ((const Api* (*)(void))dlsym(library, "GetPjrtApi"))();
  return library;
}

static void start_plugin(void) {
  Header nothing = {sizeof nothing};
  call(Plugin_Initialize, &nothing);
  ARGS(const NamedValue* attributes; size_t count);
  call(Plugin_Attributes, &args);
  printf("PJRT %d.%d with %s\n", api->major, api->minor, args.attributes[0].name.data);
}

static void create_client(void) {
  const Header header = {sizeof(NamedValue)};
  const int64_t visible[] = {0, 1};
  const NamedValue options[] = {
      {header, TEXT("preallocate"), kBool, {.flag = false}, 1},
      {header, TEXT("memory_fraction"), kFloat, {.real = 0.5F}, 1},
      {header, TEXT("allocator"), kString, {.pointer = "bfc"}, 3},
      {header, TEXT("visible_devices"), kIntegers, {.pointer = visible}, 2},
      {header, TEXT("cpu_device_count"), kInteger, {.integer = 2}, 1},
  };
  ARGS(const NamedValue* options; size_t count; void* store[4]; void* client; void* try_get[2]);
  args.options = options;
  args.count = sizeof options / sizeof options[0];
  call(Client_Create, &args);
  client = args.client;

  const Text name = ask(Client_PlatformName, client).text;
  printf("%.*s, %.6s, process %d\n", (int)name.size, name.data,
         ask(Client_PlatformVersion, client).text.data, ask(Client_ProcessIndex, client).integer);
  const Answer all = ask(Client_AddressableDevices, client);
  if (all.count != 2) exit(3);
  memcpy(devices, all.pointer, sizeof devices);
  for (int i = 0; i < 2; ++i) {
    printf("device %d, addressable %d\n", ask(Device_LocalHardwareId, devices[i]).integer,
           ask(Device_IsAddressable, devices[i]).flag);
  }
}

// A `CompileOptionsProto`: portable, without a device's ordinal, for one replica of one partition.
static const Text kPortable =
    TEXT("\x1a\x0f\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x20\x01\x28\x01\x20\x01");
// The same for two replicas, with SPMD and an assignment of the devices 0 and 1.
static const Text kTwoReplicas = TEXT(
    "\x1a\x1d\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x20\x02\x28\x01\x30\x01"
    "\x4a\x0a\x08\x02\x10\x01\x1a\x04\x0a\x02\x00\x01");

static void describe(void* loaded) {
  void* executable = ask(LoadedExecutable_GetExecutable, loaded).pointer;
  ARGS(void* executable; int64_t code, arguments, results, others[12]);
  args.executable = executable;
  call(Executable_GetCompiledMemoryStats, &args);
  const Text name = ask(Executable_Name, executable).text;
  printf("%.*s: %zu results of %ld bytes\n", (int)name.size, name.data,
         ask(Executable_NumOutputs, executable).size, (long)args.results);
  command(Executable_Destroy, executable);
}

static void* compile(const char* module, Text options) {
  struct {
    Header header;
    Text code, format;
  } program = {{sizeof program}, {module, strlen(module)}, TEXT("mlir")};
  ARGS(void* client; void* program; Text options; void* loaded);
  args.client = client;
  args.program = &program;
  args.options = options;
  if (!attempt(Client_Compile, &args)) return NULL;
  describe(args.loaded);
  return args.loaded;
}

static void* upload(const float* values, int64_t count, void* device) {
  ARGS(void* client; const void* data; int type; const int64_t* dims; size_t rank; void* strides[2];
       int semantics; void* device; void* memory; void* layout; void* done; void* buffer);
  args.client = client;
  args.data = values;
  args.type = kF32;
  args.dims = &count;
  args.rank = 1;
  args.semantics = 1;  // The values stay as they are until the transfer is done.
  args.device = device;
  call(Client_BufferFromHostBuffer, &args);
  wait_for(args.done);
  return args.buffer;
}

static void leave_alone(void* data, void* user_data) { (void)data, (void)user_data; }

// GoMLX's option `shared_buffers` has it pass its own memory like this.
static void* share(float* values, int64_t count) {
  ARGS(void* client; void* data; const int64_t* dims; size_t rank; int type; void* layout;
       void* device; void (*release)(void*, void*); void* user_data; intptr_t stream; void* buffer;
       void* memory);
  args.client = client;
  args.data = values;
  args.dims = &count;
  args.rank = 1;
  args.type = kF32;
  args.device = devices[0];
  args.release = leave_alone;
  call(Client_CreateViewOfDeviceBuffer, &args);
  return args.buffer;
}

static void* copy_to(void* buffer, void* device) {
  ARGS(void* buffer; void* device; void* copy);
  args.buffer = buffer;
  args.device = device;
  call(Buffer_CopyToDevice, &args);
  return args.copy;
}

static void* as_integers(void* buffer, int64_t count) {
  ARGS(void* buffer; int type; const int64_t* dims; size_t rank; void* layout; void* result);
  args.buffer = buffer;
  args.type = kS32;
  args.dims = &count;
  args.rank = 1;
  return attempt(Buffer_Bitcast, &args) ? args.result : NULL;
}

// Prints an array of at most eight elements on at most one axis, and destroys it.
static void print(void* buffer) {
  const int64_t first_axis = 0;
  struct {
    Header header, tiled;
    const int64_t* minor_to_major;
    size_t rank;
    void* tiles[3];
    int type;
  } layout = {{sizeof layout}, {0}, &first_axis, ask(Buffer_Dimensions, buffer).count};
  union {
    float real;
    int32_t integer;
  } elements[8];
  ARGS(void* buffer; void* layout; void* destination; size_t size; void* done);
  args.buffer = buffer;
  call(Buffer_ToHostBuffer, &args);  // Without a destination, it only gives the size.
  if (args.size > sizeof elements) exit(4);
  args.layout = &layout;
  args.destination = elements;
  call(Buffer_ToHostBuffer, &args);
  wait_for(args.done);

  printf("on device %d:", ask(Device_LocalHardwareId, ask(Buffer_Device, buffer).pointer).integer);
  const bool is_float = ask(Buffer_ElementType, buffer).integer == kF32;
  for (size_t i = 0; i < args.size / sizeof elements[0]; ++i)
    is_float ? printf(" %g", elements[i].real) : printf(" %#x", elements[i].integer);
  puts("");
  command(Buffer_Destroy, buffer);
}

// Runs a program that has one result and at most one argument, and prints the results. A portable
// program gets its `device`, and any other runs on both.
static void run(void* loaded, void* device, void** arguments, bool donates) {
  const int64_t kept = 0;
  struct {
    Header header;
    void* callbacks[4];
    int launch_id;
    const int64_t* kept;
    size_t kept_count;
    void* others[6];
  } options = {{sizeof options}, .kept = &kept, .kept_count = arguments != NULL && !donates};
  void *results[2], *events[2];
  void** result_lists[] = {results, results + 1};
  void** argument_lists[] = {arguments, arguments != NULL ? arguments + 1 : NULL};
  ARGS(void* loaded; void* options; void*** arguments; size_t device_count; size_t argument_count;
       void*** results; void** events; void* device);
  args.loaded = loaded;
  args.options = &options;
  args.arguments = arguments != NULL ? argument_lists : NULL;
  args.device_count = device != NULL ? 1 : 2;
  args.argument_count = arguments != NULL;
  args.results = result_lists;
  args.events = events;
  args.device = device;
  call(LoadedExecutable_Execute, &args);
  for (size_t i = 0; i < args.device_count; ++i) {
    wait_for(events[i]);
    print(results[i]);
  }
}

// GoMLX writes its modules as text, with each op in the generic form.
static void run_without_arguments(void) {
  void* loaded = compile(
      "module @count { func.func @main() -> tensor<3xf32> {\n"
      "  %0 = \"stablehlo.iota\"() { iota_dimension = 0 : i64 } : () -> tensor<3xf32>\n"
      "  \"stablehlo.return\"(%0) : (tensor<3xf32>) -> () } }",
      kPortable);
  run(loaded, devices[1], NULL, false);
  command(LoadedExecutable_Destroy, loaded);
}

static void run_at_several_sizes(void) {
  void* loaded = compile(
      "module @square { func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {\n"
      "  %0 = \"stablehlo.multiply\"(%x, %x) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>\n"
      "  \"stablehlo.return\"(%0) : (tensor<?xf32>) -> () } }",
      kPortable);
  _Alignas(64) float values[] = {1, 2, 3, 4};
  void* copied = upload(values, 2, devices[0]);
  void* shared = share(values, 4);
  values[0] = 5;
  run(loaded, devices[0], &copied, false);
  run(loaded, devices[0], &shared, true);
  printf("shared %d\n", ask(Buffer_UnsafePointer, shared).pointer == values);
  print(as_integers(copied, 2));
  as_integers(copied, 3);
  print(copied);
  command(Buffer_Destroy, shared);
  command(LoadedExecutable_Destroy, loaded);
}

static void run_on_both_devices(void) {
  int assignment[2];
  ARGS(void* client; int replicas, partitions; size_t size; int* assignment);
  args.client = client;
  args.size = args.replicas = 2;
  args.partitions = 1;
  args.assignment = assignment;
  call(Client_DefaultDeviceAssignment, &args);
  printf("assigned %d %d\n", assignment[0], assignment[1]);

  void* loaded = compile(
      "module @total { func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {\n"
      "  %0 = \"stablehlo.all_reduce\"(%x) ({ ^bb0(%a: tensor<f32>, %b: tensor<f32>):\n"
      "    %1 = \"stablehlo.add\"(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>\n"
      "    \"stablehlo.return\"(%1) : (tensor<f32>) -> ()\n"
      "  }) { replica_groups = dense<[[0, 1]]> : tensor<1x2xi64> }\n"
      "    : (tensor<2xf32>) -> tensor<2xf32>\n"
      "  \"stablehlo.return\"(%0) : (tensor<2xf32>) -> () } }",
      kTwoReplicas);
  const float values[] = {1, 10};
  void* parts[] = {upload(values, 2, devices[0]), NULL};
  parts[1] = copy_to(parts[0], devices[1]);
  run(loaded, NULL, parts, false);
  command(Buffer_Destroy, parts[0]);
  command(Buffer_Destroy, parts[1]);
  command(LoadedExecutable_Destroy, loaded);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  dlclose(open_plugin(argv[1]));
  void* library = open_plugin(argv[1]);
  start_plugin();
  create_client();
  run_without_arguments();
  run_at_several_sizes();
  run_on_both_devices();
  compile("module @empty {}", kPortable);
  command(Client_Destroy, client);
  return dlclose(library);
}
