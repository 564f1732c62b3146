/* Runs a serialized pipeline on files, and prints the shape of each output.
 *
 *     serve PIPELINE.json FILE...
 */
#include <dlpack/dlpack.h>
#include <forebay.h>
#include <stdio.h>
#include <stdlib.h>

static void check(ForebayStatus status) {
  if (status != FOREBAY_STATUS_OK) {
    fprintf(stderr, "%s\n", forebay_last_error());
    exit(1);
  }
}

static char *read_file(const char *path, size_t *length) {
  FILE *file = fopen(path, "rb");
  long end = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  char *bytes = end < 0 ? NULL : malloc((size_t)end + 1);
  if (!bytes) {
    perror(path);
    exit(1);
  }
  rewind(file);
  *length = fread(bytes, 1, (size_t)end, file);
  fclose(file);
  return bytes;
}

int main(int count, char **arguments) {
  if (count < 3) {
    fprintf(stderr, "usage: serve PIPELINE.json FILE...\n");
    return 2;
  }
  size_t length;
  char *text = read_file(arguments[1], &length);
  ForebayOptions options = {.size = sizeof options, .device = "auto"};
  ForebayPipeline *pipeline;
  check(forebay_pipeline_create(text, length, &options, &pipeline));
  free(text);

  ForebayInputs *inputs;
  check(forebay_inputs_create(&inputs));
  for (int at = 2; at < count; at++) {
    char *file = read_file(arguments[at], &length);
    check(forebay_inputs_add_bytes(inputs, "image", file, length));
    free(file);
  }
  ForebayBatch *batch;
  check(forebay_pipeline_run(pipeline, inputs, &batch));

  for (size_t index = 0;; index++) {
    const char *name;
    check(forebay_pipeline_output_name(pipeline, index, &name));
    if (!name) break;
    DLManagedTensorVersioned *tensor;
    check(forebay_batch_output(batch, name, &tensor));
    printf("%s:", name);
    for (int axis = 0; axis < tensor->dl_tensor.ndim; axis++) printf(" %lld", (long long)tensor->dl_tensor.shape[axis]);
    printf("\n");
    tensor->deleter(tensor);
  }

  check(forebay_batch_destroy(batch));
  check(forebay_inputs_destroy(inputs));
  check(forebay_pipeline_destroy(pipeline));
  return 0;
}
