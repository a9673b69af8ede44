// Preloaded under a wrapper command. Scripts often say `PYTHONPATH=src python train.py`, which would drop the hooks,
// so each program that starts puts the innermost session back in front.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((constructor)) static void keep_python_path(void) {
  const char* sessions = getenv("OFFRAMP_SESSIONS");
  if (sessions == NULL) return;
  const char* innermost = strrchr(sessions, ':');
  innermost = innermost == NULL ? sessions : innermost + 1;
  const char* path = getenv("PYTHONPATH");
  char* joined = NULL;
  if (path == NULL || *path == '\0') {
    setenv("PYTHONPATH", innermost, 1);
  } else if (strncmp(path, innermost, strlen(innermost)) != 0 && asprintf(&joined, "%s:%s", innermost, path) >= 0) {
    setenv("PYTHONPATH", joined, 1);
    free(joined);
  }
}
