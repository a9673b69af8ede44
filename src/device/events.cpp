#include "device/events.h"

#include <c10/util/Exception.h>

// From Python's stable ABI, declared here so that users need no Python headers.
struct _object;
extern "C" {
int PyGILState_Ensure();
void PyGILState_Release(int state);
_object* PyObject_CallFunction(_object* callable, const char* format, ...);
void* PyLong_AsVoidPtr(_object* number);
void PyErr_Fetch(_object** type, _object** value, _object** traceback);
void PyErr_Restore(_object* type, _object* value, _object* traceback);
int Py_AddPendingCall(int (*function)(void*), void* argument);
void Py_DecRef(_object* object);
}

namespace offramp::device {
namespace {

std::atomic<_object*> python_recorder = nullptr;

// A signal handler may raise inside the recorder. Its exception belongs to the script, so Ctrl-C is not lost.
void raise_later() {
  auto* error = new _object*[3];
  PyErr_Fetch(error, error + 1, error + 2);
  const auto restore = [](void* held) {
    auto* parts = static_cast<_object**>(held);
    PyErr_Restore(parts[0], parts[1], parts[2]);
    delete[] parts;
    return -1;
  };
  Py_AddPendingCall(restore, static_cast<void*>(error));
}

void* call_recorder(const char* kind, std::string_view subject, std::string_view detail, bool located) {
  _object* recorder = python_recorder;
  if (recorder == nullptr) return nullptr;
  const int state = PyGILState_Ensure();
  _object* result = PyObject_CallFunction(recorder, "sssi", kind, std::string(subject).c_str(),
                                          std::string(detail).c_str(), static_cast<int>(located));
  void* address = result == nullptr ? nullptr : PyLong_AsVoidPtr(result);
  if (result == nullptr) raise_later();
  Py_DecRef(result);
  PyGILState_Release(state);
  return address;
}

}  // namespace

void set_recorder(void* recorder) { python_recorder = static_cast<_object*>(recorder); }

void record(const char* kind, std::string_view subject, std::string_view detail) {
  call_recorder(kind, subject, detail, true);
}

void refuse(const char* kind, std::string_view subject, const std::string& message) {
  record(kind, subject, message);
  TORCH_CHECK(false, message);
}

std::atomic<int64_t>* counter(const char* kind, std::string_view subject) {
  static std::atomic<int64_t> unheard;
  void* address = call_recorder(kind, subject, {}, false);
  return address == nullptr ? &unheard : static_cast<std::atomic<int64_t>*>(address);
}

}  // namespace offramp::device
