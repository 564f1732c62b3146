/* Uses and misuses the C API; test_c_api.py builds it and checks the pixels that it writes.
 *
 *     c_api DEVICE
 *
 * It reads pipeline.json, 0.jpg and 1.jpg, and writes image.bin.
 */
#include <dlpack/dlpack.h>
#include <forebay.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition)                                                                                \
  do {                                                                                                   \
    if (!(condition)) {                                                                                  \
      fprintf(stderr, "line %d: %s; the last error: %s\n", __LINE__, #condition, forebay_last_error()); \
      exit(1);                                                                                           \
    }                                                                                                    \
  } while (0)
#define OK(call) EXPECT((call) == FOREBAY_STATUS_OK)
#define FAILS(call, status, words) EXPECT((call) == FOREBAY_STATUS_##status && strstr(forebay_last_error(), words))

typedef struct {
  char bytes[1 << 16];
  size_t length;
} File;

static File text, photos[2];
static ForebayPipeline *pipeline;

static void load(const char *path, File *to) {
  FILE *file = fopen(path, "rb");
  EXPECT(file);
  to->length = fread(to->bytes, 1, sizeof to->bytes, file);
  fclose(file);
}

static DLManagedTensorVersioned vector(int32_t *values, int64_t *length) {
  DLTensor tensor = {.data = values, .device = {kDLCPU, 0}, .ndim = 1, .dtype = {kDLInt, 32, 1}, .shape = length};
  return (DLManagedTensorVersioned){.version = {1, 0}, .dl_tensor = tensor};
}

/* Two samples, of which the second has this file. */
static ForebayInputs *two_samples(const void *second, size_t length) {
  ForebayInputs *inputs;
  OK(forebay_inputs_create(&inputs));
  OK(forebay_inputs_add_bytes(inputs, "image", photos[0].bytes, photos[0].length));
  OK(forebay_inputs_add_bytes(inputs, "image", second, length));
  int32_t values[] = {1, 2, 3};
  for (int64_t count = 2; count <= 3; count++) {
    DLManagedTensorVersioned tensor = vector(values, &count);
    tensor.dl_tensor.byte_offset = (uint64_t)(3 - count) * 4;
    OK(forebay_inputs_add_tensor(inputs, "numbers", &tensor));
    OK(forebay_inputs_add_bytes(inputs, "name", "caf\xc3\xa9", 5));
  }
  return inputs;
}

static void wrong_creation(void) {
  ForebayPipeline *made = (ForebayPipeline *)&text;
  FAILS(forebay_pipeline_create(NULL, 5, NULL, &made), ARGUMENT, "`text` is null");
  EXPECT(!made && forebay_last_error_row() == -1);
  FAILS(forebay_pipeline_create(text.bytes, text.length, NULL, NULL), ARGUMENT, "`pipeline` is null");
  FAILS(forebay_pipeline_create(text.bytes, SIZE_MAX, NULL, &made), ARGUMENT, "cannot have");

  struct {
    ForebayOptions known;
    uint64_t added;
  } newer = {{.size = sizeof newer, .device = "cpu"}, 0};
  FAILS(forebay_pipeline_create(text.bytes, text.length / 2, &newer.known, &made), GRAPH, "cannot open");
  FAILS(forebay_pipeline_create("\xff", 1, &newer.known, &made), ARGUMENT, "not UTF-8");
  OK(forebay_pipeline_create(text.bytes, text.length, &newer.known, &made));
  OK(forebay_pipeline_destroy(made));
  FAILS(forebay_pipeline_destroy(made), ARGUMENT, "was destroyed");
  newer.added = 1;
  FAILS(forebay_pipeline_create(text.bytes, text.length, &newer.known, &made), ARGUMENT, "upgrade");

  const size_t size = sizeof(ForebayOptions);
  const struct {
    ForebayOptions options;
    const char *words;
  } cases[] = {{{.size = 0}, "sizeof"},
               {{.size = SIZE_MAX}, "sizeof"},
               {{.size = size, .flags = 1ull << 40}, "upgrade"},
               {{.size = size, .device = "gpu"}, "there is no device"},
               {{.size = size, .device = "cpu", .threads = SIZE_MAX}, "threads must be"}};
  for (size_t at = 0; at < sizeof cases / sizeof *cases; at++) {
    FAILS(forebay_pipeline_create(text.bytes, text.length, &cases[at].options, &made), ARGUMENT, cases[at].words);
  }
}

static void wrong_tensors(void) {
  ForebayInputs *inputs;
  OK(forebay_inputs_create(&inputs));
  int32_t values[4] = {0};
  int64_t two = 2, negative = -1;
  DLManagedTensorVersioned tensor;
#define REFUSED(change, words)   \
  tensor = vector(values, &two); \
  tensor.change;                 \
  FAILS(forebay_inputs_add_tensor(inputs, "numbers", &tensor), ARGUMENT, words)
  REFUSED(version.major = 0, "DLPack 0");
  REFUSED(dl_tensor.data = NULL, "is null");
  REFUSED(dl_tensor.shape = NULL, "malformed");
  REFUSED(dl_tensor.shape = &negative, "malformed");
  REFUSED(dl_tensor.ndim = -1, "malformed");
  REFUSED(dl_tensor.strides = &two, "not contiguous");
  REFUSED(dl_tensor.dtype.lanes = 4, "dtype");
  REFUSED(dl_tensor.device.device_type = kDLCUDA, "not in host memory");
  FAILS(forebay_inputs_add_tensor(inputs, "numbers", NULL), ARGUMENT, "`tensor` is null");
  FAILS(forebay_inputs_add_bytes(inputs, NULL, "", 0), ARGUMENT, "`name` is null");
  FAILS(forebay_inputs_add_bytes(inputs, "image", NULL, 1), ARGUMENT, "`data` is null");
  FAILS(forebay_inputs_add_bytes((ForebayInputs *)pipeline, "image", "", 0), ARGUMENT, "is no ForebayInputs");
  FAILS(forebay_inputs_create(NULL), ARGUMENT, "is null");
  ForebayBatch *batch;
  FAILS(forebay_pipeline_run(pipeline, inputs, &batch), ARGUMENT, "no samples");
  OK(forebay_inputs_destroy(inputs));
}

static void wrong_runs(void) {
  ForebayBatch *batch;
  ForebayInputs *inputs = two_samples("<html>", 6);
  FAILS(forebay_pipeline_run(pipeline, inputs, &batch), SAMPLE, "the file is HTML");
  EXPECT(!batch && forebay_last_error_row() == 1);
  FAILS(forebay_pipeline_run(NULL, inputs, &batch), ARGUMENT, "`pipeline` is null");
  FAILS(forebay_pipeline_run(pipeline, NULL, &batch), ARGUMENT, "`inputs` is null");
  FAILS(forebay_pipeline_run(pipeline, inputs, NULL), ARGUMENT, "`batch` is null");
  OK(forebay_inputs_destroy(inputs));

  const char *extras[][3] = {{"image", "", "samples, but"},
                             {"imgae", "", "Did you mean \"image\""},
                             {"numbers", "", "use forebay_inputs_add_tensor"},
                             {"name", "\xff", "not UTF-8"}};
  for (size_t at = 0; at < sizeof extras / sizeof *extras; at++) {
    inputs = two_samples(photos[1].bytes, photos[1].length);
    OK(forebay_inputs_add_bytes(inputs, extras[at][0], extras[at][1], strlen(extras[at][1])));
    FAILS(forebay_pipeline_run(pipeline, inputs, &batch), ARGUMENT, extras[at][2]);
    OK(forebay_inputs_destroy(inputs));
  }
}

/* Gives the images of a run, after checking its other outputs. */
static void *run(void *inputs) {
  EXPECT(!*forebay_last_error());
  ForebayBatch *batch;
  DLManagedTensorVersioned *image, *other;
  OK(forebay_pipeline_run(pipeline, inputs, &batch));
  OK(forebay_batch_output(batch, "image", &image));
  FAILS(forebay_batch_output(batch, "doubled", &other), GRAPH, "forebay_batch_sample");
  FAILS(forebay_batch_output(batch, "none", &other), ARGUMENT, "there is no output");
  FAILS(forebay_batch_sample(batch, "doubled", 2, &other), ARGUMENT, "has 2 samples");
  OK(forebay_batch_sample(batch, "doubled", 0, &other));
  EXPECT(other->dl_tensor.shape[0] == 2);
  if (other->dl_tensor.device.device_type == kDLCPU) EXPECT(!memcmp(other->dl_tensor.data, (int32_t[]){4, 6}, 8));
  other->deleter(other);
  OK(forebay_batch_sample(batch, "name", 1, &other));
  EXPECT(other->dl_tensor.shape[0] == 5 && !memcmp(other->dl_tensor.data, "caf\xc3\xa9", 5));
  other->deleter(other);
  OK(forebay_batch_destroy(batch));
  FAILS(forebay_batch_output(batch, "image", &other), ARGUMENT, "was destroyed");
  return image;
}

/* Runs on several threads, destroys everything, and gives the images of one run. */
static DLManagedTensorVersioned *run_and_destroy(void) {
  ForebayInputs *inputs = two_samples(photos[1].bytes, photos[1].length);
  pthread_t threads[4];
  DLManagedTensorVersioned *image = NULL;
  for (int at = 0; at < 4; at++) EXPECT(!pthread_create(&threads[at], NULL, run, inputs));
  for (int at = 0; at < 4; at++) {
    if (image) image->deleter(image);
    EXPECT(!pthread_join(threads[at], (void **)&image));
  }
  OK(forebay_inputs_destroy(inputs));
  OK(forebay_pipeline_destroy(pipeline));
  return image;
}

int main(int count, char **arguments) {
  EXPECT(count == 2 && *forebay_version());
  load("pipeline.json", &text), load("0.jpg", &photos[0]), load("1.jpg", &photos[1]);
  wrong_creation();

  ForebayOptions options = {.size = sizeof options, .device = arguments[1], .threads = 2};
  OK(forebay_pipeline_create(text.bytes, text.length, &options, &pipeline));
  const char *name;
  OK(forebay_pipeline_device(pipeline, &name));
  EXPECT(!strncmp(name, arguments[1], strlen(arguments[1])));
  OK(forebay_pipeline_input_name(pipeline, 1, &name));
  EXPECT(!strcmp(name, "numbers"));
  OK(forebay_pipeline_output_name(pipeline, 3, &name));
  EXPECT(!name);
  wrong_tensors();
  wrong_runs();
  DLManagedTensorVersioned *image = run_and_destroy();
  EXPECT(image->dl_tensor.device.device_type == (strcmp(arguments[1], "cuda") ? kDLCPU : kDLCUDA));
  image->deleter(image);

  options.flags = FOREBAY_DELIVER_ON_HOST | FOREBAY_USE_SEED;
  OK(forebay_pipeline_create(text.bytes, text.length, &options, &pipeline));
  image = run_and_destroy();
  const DLTensor *tensor = &image->dl_tensor;
  EXPECT(tensor->ndim == 4 && tensor->dtype.code == kDLFloat && tensor->dtype.bits == 32);
  FILE *file = fopen("image.bin", "wb");
  EXPECT(file && fwrite(tensor->data, 4, (size_t)(tensor->shape[0] * tensor->strides[0]), file) && !fclose(file));
  image->deleter(image);
  OK(forebay_pipeline_destroy(NULL));
  return 0;
}
