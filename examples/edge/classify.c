// Names what each image shows, with the model that export.py wrote.

#include <pliant/pliant.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>

enum { kChannels = 3, kClasses = 1000, kLabelBytes = 256, kShown = 3 };
// The network takes any size, but knows things at about this scale. Only larger images shrink.
enum { kShorterSide = 288 };

static char labels[kClasses][kLabelBytes];

static void stop(const char* subject, const char* cause) {
  fprintf(stderr, "classify: %s: %s\n", subject, cause);
  exit(1);
}

static void check(pliant_status status) {
  if (status != PLIANT_OK) stop("the model", pliant_error_message());
}

static void read_labels(const char* path) {
  FILE* file = fopen(path, "r");
  for (int i = 0; i < kClasses; ++i) {
    if (file == NULL || fgets(labels[i], kLabelBytes, file) == NULL) stop(path, "no 1000 labels");
    labels[i][strcspn(labels[i], ",\r\n")] = '\0';
  }
  fclose(file);
}

// Gives pixels to free, or null.
static unsigned char* read_image(const char* path, int64_t dims[3]) {
  int width, height;
  unsigned char* pixels = stbi_load(path, &width, &height, NULL, kChannels);
  if (pixels == NULL) return NULL;
  const int shorter = width < height ? width : height;
  const int wanted = shorter < kShorterSide ? shorter : kShorterSide;
  dims[0] = (int64_t)height * wanted / shorter;
  dims[1] = (int64_t)width * wanted / shorter;
  dims[2] = kChannels;
  if (wanted == shorter) return pixels;

  unsigned char* smaller = malloc(dims[0] * dims[1] * kChannels);
  if (smaller == NULL ||
      !stbir_resize_uint8(pixels, width, height, 0, smaller, dims[1], dims[0], 0, kChannels)) {
    stop(path, "out of memory");
  }
  free(pixels);
  return smaller;
}

static bool classify(pliant_session* session, const char* path) {
  int64_t dims[3];
  unsigned char* pixels = read_image(path, dims);
  if (pixels == NULL) {
    fprintf(stderr, "classify: %s: %s\n", path, stbi_failure_reason());
    return false;
  }
  float chances[kClasses] = {0};
  const pliant_array image = {PLIANT_U8, 3, dims, pixels, dims[0] * dims[1] * kChannels};
  const pliant_buffer place = {chances, sizeof chances};
  pliant_array output;
  check(pliant_session_run(session, &image, 1, &output, 1, &place));
  free(pixels);

  printf("%s, at %d x %d\n", path, (int)dims[1], (int)dims[0]);
  for (int shown = 0; shown < kShown; ++shown) {
    int best = 0;
    for (int i = 1; i < kClasses; ++i) best = chances[i] > chances[best] ? i : best;
    printf("  %6.2f%%  %s\n", 100 * chances[best], labels[best]);
    chances[best] = -1;
  }
  return true;
}

int main(int argc, char** argv) {
  if (argc < 4) stop("usage", "classify resnet50.pliant labels.txt image...");
  pliant_model* model;
  pliant_session* session;
  check(pliant_model_load(argv[1], &model));
  check(pliant_session_create(model, NULL, &session));
  read_labels(argv[2]);

  bool has_read_all = true;
  for (int i = 3; i < argc; ++i) has_read_all &= classify(session, argv[i]);
  pliant_session_free(session);
  pliant_model_free(model);
  return has_read_all ? 0 : 1;
}
