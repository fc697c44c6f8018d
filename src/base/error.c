#include "base/error.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"

static thread_local char description[ERROR_TEXT_BYTES];

static char published[ERROR_TEXT_BYTES];
static pthread_mutex_t published_lock = PTHREAD_MUTEX_INITIALIZER;

static void reset_lock_in_child(void) {
  pthread_mutex_init(&published_lock, NULL);
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, reset_lock_in_child);
}

static void copy_text(char *target, const char *source) {
  text_copy_lines(target, ERROR_TEXT_BYTES, source, ERROR_TEXT_BYTES);
}

/* Formats into a draft, because an argument may be the description itself. */
__attribute__((format(printf, 1, 0))) static void describe(const char *format, va_list arguments) {
  char draft[ERROR_TEXT_BYTES];
  struct text text = text_begin(draft, sizeof draft);
  text_add_list(&text, format, arguments);
  copy_text(description, draft);
}

ncclResult_t error_set(ncclResult_t result, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  describe(format, arguments);
  va_end(arguments);
  return result;
}

static struct text rest_of_description(void) {
  return (struct text){description, sizeof description, strlen(description)};
}

ncclResult_t error_add_limit(ncclResult_t result, enum limit limit) {
  struct text text = rest_of_description();
  limit_describe(&text, limit);
  return result;
}

ncclResult_t error_system(const char *format, ...) {
  int number = errno;
  va_list arguments;
  va_start(arguments, format);
  describe(format, arguments);
  va_end(arguments);

  char scratch[128];
  struct text text = rest_of_description();
  text_add(&text, ": %s", strerror_r(number, scratch, sizeof scratch));
  if (number == EMFILE || number == ETOOMANYREFS) limit_describe(&text, LIMIT_DESCRIPTORS);
  if (number == ENOMEM) limit_describe(&text, LIMIT_ADDRESS_SPACE);
  if (number == ENOMEM && limit_locks_all_memory()) limit_describe(&text, LIMIT_LOCKED_MEMORY);
  errno = number;
  return ncclSystemError;
}

const char *error_text(void) {
  return description;
}

void error_save(struct cause *cause, ncclResult_t result) {
  /* A cause may travel, so no stale bytes may follow its text. */
  *cause = (struct cause){.result = result};
  copy_text(cause->text, description);
}

ncclResult_t error_restore(const struct cause *cause) {
  copy_text(description, cause->text);
  return cause->result;
}

ncclResult_t error_publish(ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress) return result;
  pthread_mutex_lock(&published_lock);
  copy_text(published, description);
  pthread_mutex_unlock(&published_lock);
  log_warn("%s", description);
  return result;
}

const char *error_last(void) {
  static thread_local char copy[ERROR_TEXT_BYTES];
  error_copy_last(copy);
  return copy;
}

void error_copy_last(char text[ERROR_TEXT_BYTES]) {
  pthread_mutex_lock(&published_lock);
  copy_text(text, published);
  pthread_mutex_unlock(&published_lock);
}
