/* Forebay's C API. `cargo xtask header` generates this file; docs/c-api.md explains it. */

#ifndef FOREBAY_H
#define FOREBAY_H

#include <stddef.h>
#include <stdint.h>

/* Include dlpack.h, of version 1.0 or later, to look inside it. */
struct DLManagedTensorVersioned;

/**
 * A flag: `seed` replaces the seed that the pipeline was stored with.
 */
#define FOREBAY_USE_SEED 1

/**
 * A flag: outputs arrive in host memory on CUDA too, as they do on every other device.
 */
#define FOREBAY_DELIVER_ON_HOST 2

/**
 * How a call ended. Later versions may add values.
 */
enum ForebayStatus
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  /**
   * It succeeded.
   */
  FOREBAY_STATUS_OK = 0,
  /**
   * An argument is null, is no live handle of its kind, or has a value that cannot be used.
   */
  FOREBAY_STATUS_ARGUMENT = 1,
  /**
   * The serialized pipeline cannot be opened, or its outputs cannot be stacked.
   */
  FOREBAY_STATUS_GRAPH = 2,
  /**
   * One sample cannot be processed; `forebay_last_error_row` tells which.
   */
  FOREBAY_STATUS_SAMPLE = 3,
  /**
   * The device is missing, or its driver reported a failure.
   */
  FOREBAY_STATUS_DEVICE = 4,
  /**
   * Memory ran out. Release tensors and try again, or raise the limit.
   */
  FOREBAY_STATUS_OUT_OF_MEMORY = 5,
  /**
   * The pipeline was made before a fork.
   */
  FOREBAY_STATUS_STATE = 6,
  /**
   * A bug in Forebay.
   */
  FOREBAY_STATUS_INTERNAL = 7,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ForebayStatus ForebayStatus;
#else
typedef int32_t ForebayStatus;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * The finished outputs of one run.
 */
typedef struct ForebayBatch ForebayBatch;

/**
 * The samples of one batch, by input. They are copied as they are added.
 */
typedef struct ForebayInputs ForebayInputs;

/**
 * A transform on a device. Any number of threads may run it at once.
 */
typedef struct ForebayPipeline ForebayPipeline;

/**
 * Zero the whole struct, and set `size`. Later versions add fields at the end, in which 0 keeps the earlier
 * behaviour.
 */
typedef struct {
  /**
   * `sizeof(ForebayOptions)`.
   */
  size_t size;
  /**
   * Any of the flags, or 0.
   */
  uint64_t flags;
  /**
   * "auto", "cpu", "cuda", "cuda:N", "wgpu" or "wgpu:N". Null is "auto".
   */
  const char *device;
  /**
   * The seed of all randomness, with `FOREBAY_USE_SEED`.
   */
  uint64_t seed;
  /**
   * The threads that compute on the CPU. 0 is one for each core, up to 32.
   */
  size_t threads;
  /**
   * The most bytes of GPU memory, and of pinned memory, counting the tensors that you hold. 0 is no limit.
   */
  size_t memory_limit;
} ForebayOptions;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The library's version, such as "0.1.0". The text is never freed.
 */
const char *forebay_version(void);

/**
 * Releases the outputs. Tensors that were taken stay valid. `batch` may be null.
 */
ForebayStatus forebay_batch_destroy(ForebayBatch *batch);

/**
 * Gives the output `name` with its samples stacked, without a copy. The tensor is finished, so any stream
 * may use it at once. It lasts until you call its deleter, which any thread may do at any time.
 */
ForebayStatus forebay_batch_output(const ForebayBatch *batch,
                                   const char *name,
                                   struct DLManagedTensorVersioned **tensor);

/**
 * As `forebay_batch_output`, but gives one sample, which also works for a ragged output. Text comes as
 * `uint8`.
 */
ForebayStatus forebay_batch_sample(const ForebayBatch *batch,
                                   const char *name,
                                   size_t row,
                                   struct DLManagedTensorVersioned **tensor);

/**
 * The message of the last call that failed on this thread, in UTF-8; empty if none has failed. The text
 * lasts until another call fails on this thread.
 */
const char *forebay_last_error(void);

/**
 * The row of the sample that the last error is about, or -1 if it is about none.
 */
int64_t forebay_last_error_row(void);

/**
 * Makes inputs that have no samples yet.
 */
ForebayStatus forebay_inputs_create(ForebayInputs **inputs);

/**
 * Frees the samples. `inputs` may be null.
 */
ForebayStatus forebay_inputs_destroy(ForebayInputs *inputs);

/**
 * Appends a sample to the input `name`: an encoded file, or UTF-8 text.
 */
ForebayStatus forebay_inputs_add_bytes(ForebayInputs *inputs,
                                       const char *name,
                                       const void *data,
                                       size_t length);

/**
 * Appends a sample to the input `name`: a contiguous tensor in host memory, without a batch axis. The
 * tensor stays yours, and its deleter is not called.
 */
ForebayStatus forebay_inputs_add_tensor(ForebayInputs *inputs,
                                        const char *name,
                                        const struct DLManagedTensorVersioned *tensor);

/**
 * Opens the `length` bytes of text that `Pipeline.serialize()` gave. `options` may be null.
 */
ForebayStatus forebay_pipeline_create(const char *text,
                                      size_t length,
                                      const ForebayOptions *options,
                                      ForebayPipeline **pipeline);

/**
 * Ends the pipeline's threads. It does not wait for runs on other threads: they finish, and the last of them
 * ends the pipeline. Batches and tensors stay valid. `pipeline` may be null.
 */
ForebayStatus forebay_pipeline_destroy(ForebayPipeline *pipeline);

/**
 * Gives the device that it runs on, such as "cuda:0". The text lasts as long as the pipeline.
 */
ForebayStatus forebay_pipeline_device(const ForebayPipeline *pipeline, const char **name);

/**
 * Gives the name of an input, or null after the last. The text lasts as long as the pipeline.
 */
ForebayStatus forebay_pipeline_input_name(const ForebayPipeline *pipeline, size_t index, const char **name);

/**
 * Gives the name of an output, or null after the last. The text lasts as long as the pipeline.
 */
ForebayStatus forebay_pipeline_output_name(const ForebayPipeline *pipeline, size_t index, const char **name);

/**
 * Makes one batch, and sleeps until it is finished. Every input needs the same number of samples. The inputs
 * are not changed, and may be run again.
 */
ForebayStatus forebay_pipeline_run(const ForebayPipeline *pipeline,
                                   const ForebayInputs *inputs,
                                   ForebayBatch **batch);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FOREBAY_H */
