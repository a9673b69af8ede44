"""Follows a PyTorch run: models, losses, loaders, backward passes and optimizers."""

from __future__ import annotations

import gc
import inspect
import sys
import threading
import weakref
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from functools import partial
from types import FunctionType
from typing import Any

from offramp.hooks.imports import when_imported
from offramp.hooks.sites import direct_site
from offramp.snapshot.describe import attributes, numbered, plain, settings
from offramp.snapshot.fingerprint import View
from offramp.snapshot.randomness import Generator
from offramp.snapshot.recorder import Function, Recorder

_DRAWS = "rand randn randint randperm rand_like randn_like randint_like normal bernoulli multinomial poisson"
_LOSSES = ("_loss", "cross_entropy", "cross_entropy_with_logits", "kl_div")
_WRAPPERS = {"DistributedDataParallel": "module", "DataParallel": "module", "OptimizedModule": "_orig_mod"}
_LARGEST_DATASET = 64 << 20
_KEPT: list[object] = []  # so that nothing else gets their addresses


def watch(recorder: Recorder, torch: Any) -> None:
    _Run(recorder, torch).watch()


def tensor_view(torch: Any, value: Any) -> View | None:
    """A tensor on the host is read where it lies."""
    if not isinstance(value, torch.Tensor) or torch.nn.parameter.is_lazy(value) or value.is_meta:
        return None
    if torch._C._functorch.is_functorch_wrapped_tensor(value):
        return None
    rehearsal = sys.modules.get("offramp.rehearsal.library")
    with rehearsal.unobserved() if rehearsal else nullcontext():
        tensor = value.detach()
        tensor = tensor.to_local() if hasattr(tensor, "to_local") else tensor
        if tensor.is_nested or tensor.layout != torch.strided:
            tensor = tensor.coalesce().values() if tensor.is_sparse else tensor.values()
        tensor = tensor.cpu().resolve_conj().resolve_neg()
    if tensor.numel() and not tensor.data_ptr():
        raise ValueError("a tensor without memory")
    size = tensor.element_size()
    return View(tensor, tensor.data_ptr(), plain(tensor.dtype), size, tensor.shape, [n * size for n in tensor.stride()])


def _hide_from_compiler(dynamo: Any) -> None:
    """After a graph break, it would compile the recorder's own functions. It may still trace through a stand-in."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("offramp.snapshot.")]
    things = [thing for module in modules for thing in vars(module).values()]
    things += [member for thing in things if type(thing) is type for member in vars(thing).values()]
    codes = [
        thing.__code__
        for thing in things
        if type(thing) is FunctionType and thing.__globals__["__name__"].startswith("offramp.")
    ]
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
        dynamo.eval_frame.skip_code(code)


def _unwrapped(model: Any) -> Any:
    while inner := next((_WRAPPERS[c.__name__] for c in type(model).__mro__ if c.__name__ in _WRAPPERS), None):
        model = getattr(model, inner)
    return model


def _tensors(model: Any) -> list[tuple[str, Any]]:
    return [*model.named_parameters(), *model.named_buffers()]


def _transform(transform: Any) -> dict[str, Any]:
    parts = getattr(transform, "transforms", None) or ()
    if not isinstance(parts, Iterable):  # a preset around one Compose
        parts = [parts]
    return {**attributes(transform), **{str(index): _transform(part) for index, part in enumerate(parts)}}


class _Run:
    def __init__(self, recorder: Recorder, torch: Any) -> None:
        self.recorder, self.torch = recorder, torch
        self.modules: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.models: list[weakref.ref[Any]] = []
        self.optimizers: list[int] = []
        self.loaders: weakref.WeakSet[Any] = weakref.WeakSet()
        self.loader_count = 0
        self.awaits_order = False
        self.described: set[int] = set()
        self.has_optimizer = self.running = False
        self.inside: set[str] = set()
        self.device = torch.device("cpu")
        self.device_state = b""

    def watch(self) -> None:
        recorder, torch = self.recorder, self.torch
        # The first holds in code that is being traced, the second in what the compiler itself calls.
        traced = getattr(getattr(torch, "compiler", None), "is_compiling", bool)
        context = getattr(getattr(sys.modules.get("torch._guards"), "CompileContext", None), "try_get", bool)
        recorder.deferring = lambda: traced() or bool(context()) or self.capturing()
        recorder.viewers.append(partial(tensor_view, torch))
        when_imported("torch._dynamo", partial(recorder.attempt, _hide_from_compiler))
        self.watch_generator()
        for name in ("__init__", "__setstate__"):
            recorder.before(torch.nn.Module, name, self.created)
        recorder.around(torch.nn.Module, "_call_impl", self.call)
        recorder.around(torch.autograd, "backward", self.backward)
        recorder.around(torch.optim.Optimizer, "_patch_step_function", self.add_optimizer)
        batches = torch.utils.data.dataloader._BaseDataLoaderIter
        recorder.before(batches, "__init__", self.describe_loader)
        recorder.around(batches, "__next__", self.next_batch)
        recorder.around(batches, "_next_index", self.next_index)
        recorder.before(torch.utils.data._utils.worker, "_worker_loop", lambda *_, **__: recorder.leave())
        functional = torch.nn.functional
        for name, function in list(vars(functional).items()):
            if inspect.isfunction(function) and (name.endswith(_LOSSES) or name.startswith("dropout")):
                recorder.around(functional, name, partial(self.call_function, name))
        for name in ("clip_grad_norm_", "clip_grad_value_"):
            recorder.around(torch.nn.utils, name, partial(self.call_function, name))
        if recorder.session.settings.get("late"):
            self.adopt_existing()

    def capturing(self) -> bool:
        """In a graph's capture tensors hold no values yet, and reading one can spoil the capture."""
        if not self.recorder.active:
            return False
        for name in ("cuda", "npu", "hpu"):
            backend = vars(self.torch).get(name)
            with suppress(Exception):  # it may have no graphs
                if backend and backend.is_initialized() and backend.is_current_stream_capturing():
                    self.recorder.session.cell("problem", "what runs inside a captured graph")
                    return True
        return False

    def watch_generator(self) -> None:
        torch = self.torch
        generator = Generator(self.recorder, "torch", lambda: repr(torch.get_rng_state().tolist()).encode())
        # It may have been seeded out of sight. A seed that torch picks itself has 53 bits.
        generator.unseen_seed = lambda: torch.initial_seed() if torch.initial_seed() < 1 << 32 else None
        # TorchScript knows its built-in functions by their addresses.
        script = sys.modules.get("torch.jit._builtins")
        known = script._get_builtin_table() if script else {}
        originals = {name: id(getattr(torch, name)) for name in (*_DRAWS.split(), "manual_seed")}
        generator.watch_seed(torch, "manual_seed")
        generator.watch_seed(torch.random, "manual_seed")
        generator.watch_calls(torch, "torch", _DRAWS)
        _KEPT.extend(getattr(torch, name) for name in originals)
        known.update({id(getattr(torch, name)): known[key] for name, key in originals.items() if key in known})

    def instances(self, *class_names: str) -> list[Any]:
        things = gc.get_objects()
        kinds = {k for k in set(map(type, things)) if any(base.__name__ in class_names for base in k.__mro__)}
        return [thing for thing in things if type(thing) in kinds]

    def adopt_existing(self) -> None:
        for thing in self.instances("Module", "Optimizer"):
            if isinstance(thing, self.torch.nn.Module):
                self.created(thing)
            elif isinstance(thing, self.torch.optim.Optimizer):
                self.watch_steps(thing)

    def created(self, module: Any, /, *_: Any, **__: Any) -> None:
        # Keras on this backend has an adapter of its own.
        if not hasattr(type(module), "stateless_call"):
            self.modules[id(module)] = module

    def within(self, what: str, work: Function, /, *args: Any, **kwargs: Any) -> Any:
        if what in self.inside:
            return work(*args, **kwargs)
        self.inside.add(what)
        try:
            return work(*args, **kwargs)
        finally:
            self.inside.discard(what)

    def call(self, original: Function, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self.inside & {"model", "loader"} or hasattr(type(module), "stateless_call"):
            return original(module, *args, **kwargs)
        if self.running and self.recorder.micro_step and not self.has_optimizer:
            self.recorder.end_step(self.record_weights)
        if not self.recorder.attempt(self.observe_call, module, args, kwargs):
            return original(module, *args, **kwargs)
        return self.within("model", original, module, *args, **kwargs)

    def observe_call(self, module: Any, args: Any, kwargs: Any) -> bool:
        """Whether it is a model."""
        first = next(module.parameters(), None)
        if first is None:
            if self.running and type(module).__name__.endswith(("Loss", "Criterion")):
                self.recorder.write("hyperparameters", {"loss": attributes(module)}, self.recorder.step)
            return False
        if first.is_meta:
            return True
        if not self.running:
            self.begin(_unwrapped(module), first.device)
        if self.recorder.has_room("call"):
            if self.recorder.step == self.recorder.micro_step == 0:
                self.follow_set_up(first.device)
            self.describe_models(module)
            # A call that cannot train may be a probe on uninitialised memory, as in counting FLOPs.
            if module.training or self.torch.is_grad_enabled():
                self.recorder.batch("call", {"args": self.data(dict(enumerate(args))), "kwargs": self.data(kwargs)})
        return True

    def data(self, values: dict[Any, Any]) -> dict[Any, Any]:
        """Without what a model has computed."""
        return {key: value for key, value in values.items() if getattr(value, "grad_fn", None) is None}

    def begin(self, called: Any, device: Any) -> None:
        self.running, self.device = True, device
        self.models = [weakref.ref(_unwrapped(model)) for model in self.recorder.chosen_models]
        self.find_models(called)
        if not self.recorder.started:
            self.recorder.begin(*self.place_in_group())
        self.device_state = self.device_generator()
        self.record_switches()
        self.record_weights()

    def place_in_group(self) -> tuple[int, ...]:
        group = self.torch.distributed
        return (group.get_rank(), group.get_world_size()) if group.is_available() and group.is_initialized() else ()

    def follow_set_up(self, device: Any) -> None:
        """A model may be tried out on the CPU, and the group, the device and the switches set only then."""
        if place := self.place_in_group():
            self.recorder.join(*place)
        if self.device.type == "cpu" and device.type != "cpu":
            self.device = device
            self.device_state = self.device_generator()
        self.record_switches()

    def find_models(self, called: Any = None) -> list[Any]:
        """Every module with weights that is no part of another, in an order that stays."""
        modules = [m for m in list(self.modules.values()) if hasattr(m, "_modules") and _unwrapped(m) is m]
        parts = {id(part) for module in modules for part in module.modules() if part is not module}
        roots = [m for m in modules if id(m) not in parts and any(not t.is_meta for _, t in _tensors(m))]
        if called is not None and id(called) not in parts and id(called) not in self.modules:
            roots.append(called)
        roots.sort(key=lambda root: all(part is not called for part in root.modules()))
        known = {id(part) for model in self.models if model() is not None for part in model().modules()}  # type: ignore[union-attr]
        self.models += [weakref.ref(root) for root in roots if id(root) not in known]
        return [model() if model() is not None else self.torch.nn.Module() for model in self.models]

    def record_weights(self) -> None:
        self.recorder.weights(map(_tensors, self.find_models()))

    def describe_models(self, called: Any) -> None:
        """Each model once, as it is when first called for training; until then, as it is when first called at all."""
        called, training = _unwrapped(called), self.torch.is_grad_enabled()
        if id(called) in self.described or (not training and -id(called) in self.described):
            return
        self.described.add(id(called) if training else -id(called))
        for index, model in enumerate(self.find_models(called)):
            if any(part is called for part in model.modules()):
                name = numbered("model", index)
                facts = {f"{name}.{path}".rstrip("."): self.layer(part, path) for path, part in model.named_modules()}
                self.recorder.write("hyperparameters", facts)
        self.recorder.probe("env", {"switch.autocast": lambda: self.autocast(called)})

    def layer(self, module: Any, path: str) -> dict[str, Any]:
        facts = attributes(module, 1 if path else 3)
        if path:
            facts.pop("config", None)
        frozen = [name for name, weight in module.named_parameters(recurse=False) if not weight.requires_grad]
        return {**facts, **{f"{name}.frozen": True for name in frozen}}

    def autocast(self, model: Any) -> str:
        if not self.torch.is_autocast_enabled(self.device.type):
            return "off"
        dtype = self.torch.get_autocast_dtype(self.device.type)
        # Only some devices accept float32 here, where it changes nothing.
        idle = dtype == self.torch.float32 and all(weight.dtype == dtype for weight in model.parameters())
        return "off" if idle else plain(dtype)

    def device_generator(self) -> bytes:
        if self.device.type != "cpu":
            with suppress(Exception):
                return bytes(getattr(self.torch, self.device.type).get_rng_state(self.device).tolist())
        return b""

    def record_switches(self) -> None:
        torch, backends = self.torch, self.torch.backends

        def tf32(old: Any, new: Any) -> bool:
            try:
                return old.allow_tf32
            except RuntimeError:  # it was set in the newer way
                return new.fp32_precision == "tf32"

        switches = {
            "tf32_matmul": lambda: tf32(backends.cuda.matmul, backends.cuda.matmul),
            "tf32_conv": lambda: tf32(backends.cudnn, getattr(backends.cudnn, "conv", None)),
            "hf32_matmul": lambda: torch.npu.matmul.allow_hf32,
            "hf32_conv": lambda: torch.npu.conv.allow_hf32,
            "torch_float32_matmul_precision": torch.get_float32_matmul_precision,
            "fp16_reduction": lambda: backends.cuda.matmul.allow_fp16_reduced_precision_reduction,
            "bf16_reduction": lambda: backends.cuda.matmul.allow_bf16_reduced_precision_reduction,
            "deterministic": torch.are_deterministic_algorithms_enabled,
            "cudnn_deterministic": lambda: backends.cudnn.deterministic,
            "cudnn_benchmark": lambda: backends.cudnn.benchmark,
            "cudnn_enabled": lambda: backends.cudnn.enabled,
            "mkldnn_enabled": lambda: backends.mkldnn.enabled,
            "default_dtype": lambda: plain(torch.get_default_dtype()),
            "threads": torch.get_num_threads,
        }
        self.recorder.probe("env", {f"switch.{name}": read for name, read in switches.items()})
        self.recorder.write("env", {"device.type": self.device.type})
        if self.device.type != "cpu":
            self.recorder.probe("random", {"device_seed": lambda: getattr(torch, self.device.type).initial_seed()})

    def call_function(self, name: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if self.running and not self.inside & {"function", "backward"} and self.recorder.has_room("loss"):
            self.recorder.attempt(self.describe_call, name, original, args, kwargs)
        return self.within("function", original, *args, **kwargs)

    def describe_call(self, name: str, function: Function, args: Any, kwargs: Any) -> None:
        try:
            bound = inspect.signature(function).bind(*args, **kwargs)
        except TypeError:  # the call itself will say so
            return
        bound.apply_defaults()
        values = bound.arguments
        if name.startswith("dropout"):
            # A layer's own settings tell of its dropout.
            if direct_site():
                facts = {f"function.{name}(p={plain(values['p'])}, training={values['training']})": "called"}
                self.recorder.write("hyperparameters", facts, self.recorder.step)
            return
        self.recorder.write("hyperparameters", {f"function.{name}": settings(values, 0)}, self.recorder.step)
        if not name.startswith("clip"):
            labels = {key: value for key, value in values.items() if isinstance(value, self.torch.Tensor)}
            labels.pop(next(iter(values)), None)
            self.recorder.batch("loss", self.data(labels))

    def backward(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if "backward" in self.inside or not self.running:
            return original(*args, **kwargs)
        self.recorder.attempt(self.recorder.loss, args[0] if args else None)
        # Checkpointed layers are called again in here.
        result = self.within("backward", self.within, "model", original, *args, **kwargs)
        self.recorder.end_micro_step()
        return result

    def add_optimizer(self, original: Function, optimizer: Any) -> None:
        original(optimizer)
        self.recorder.attempt(self.watch_steps, optimizer)

    def watch_steps(self, optimizer: Any) -> None:
        self.has_optimizer = True
        if id(type(optimizer)) not in self.described:
            self.described.add(id(type(optimizer)))
            self.recorder.around(type(optimizer), "step", self.step)
        if "step" in vars(optimizer):  # a scheduler has already taken hold of the method
            self.recorder.around(optimizer, "step", lambda f, *a, **k: self.step(lambda _: f(*a, **k), optimizer))

    def step(self, original: Function, optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
        if "step" in self.inside:
            return original(optimizer, *args, **kwargs)
        if not self.running and not (args or kwargs):
            self.recorder.attempt(lambda: self.begin(None, optimizer.param_groups[0]["params"][0].device))
        result = self.within("step", original, optimizer, *args, **kwargs)
        if self.running:
            self.recorder.attempt(self.describe_step, optimizer)
            self.recorder.end_step(self.record_weights)
        return result

    def describe_step(self, optimizer: Any) -> None:
        if id(optimizer) not in self.optimizers:
            self.optimizers.append(id(optimizer))
        name = numbered("optimizer", self.optimizers.index(id(optimizer)))
        facts: dict[str, Any] = {f"{name}.type": type(optimizer).__name__}
        for index, group in enumerate(optimizer.param_groups):
            held = {key: self.number(value) for key, value in group.items() if key not in ("params", "param_names")}
            sizes = {"tensors": len(group["params"]), "elements": sum(weight.numel() for weight in group["params"])}
            facts[f"{name}.{numbered('group', index)}"] = {**settings(held), **sizes}
        if self.recorder.step == 0:
            facts.update(self.helpers())
        self.recorder.write("hyperparameters", facts, self.recorder.step)
        if self.device_generator() != self.device_state:
            self.recorder.write("random", {"device_draws": True})

    def number(self, value: Any) -> Any:
        return value.item() if isinstance(value, self.torch.Tensor) and value.numel() == 1 else value

    def helpers(self) -> dict[str, Any]:
        schedulers, scalers = [], []
        for thing in self.instances("LRScheduler", "_LRScheduler", "ReduceLROnPlateau", "Scheduler", "GradScaler"):
            if hasattr(thing, "optimizer"):
                schedulers.append(attributes(thing))
            elif getattr(thing, "_enabled", False):
                names = ("init_scale", "growth_factor", "backoff_factor", "growth_interval")
                scalers.append({"enabled": True, **{name: plain(getattr(thing, f"_{name}", None)) for name in names}})
        return {
            numbered(name, index): facts
            for name, found in (("scheduler", schedulers), ("scaler", scalers))
            for index, facts in enumerate(sorted(found, key=lambda facts: (facts.get("type"), repr(facts))))
        }

    def describe_loader(self, _: Any, loader: Any) -> None:
        if loader in self.loaders:
            return
        self.loaders.add(loader)
        self.loader_count += 1
        self.awaits_order = True
        dataset, sampler = loader.dataset, loader.sampler
        facts = {**attributes(loader, 0), "type": "DataLoader", "sampler": attributes(sampler, 0)}
        facts["shuffle"] = getattr(sampler, "shuffle", "Random" in type(sampler).__name__)
        if loader.batch_size is None and loader.batch_sampler is not None:
            facts["batch_sampler"] = attributes(loader.batch_sampler, 0)
        if generator := loader.generator or getattr(sampler, "generator", None):
            facts["generator_seed"] = generator.initial_seed()
        with suppress(TypeError):
            facts["samples"] = len(dataset)
        while isinstance(dataset, self.torch.utils.data.Subset):
            dataset = dataset.dataset
        held = getattr(dataset, "__dict__", {})
        facts["dataset"] = {key: value for key, value in held.items() if isinstance(value, (int, float))}
        facts["transform"] = _transform(held["transform"]) if held.get("transform") is not None else {}
        arrays = [a for a in (*held.get("tensors", ()), *held.values()) if isinstance(getattr(a, "nbytes", None), int)]
        if arrays and sum(array.nbytes for array in arrays) <= _LARGEST_DATASET:
            hashes = [fact["hash"] for fact in map(self.recorder.fingerprint, arrays) if fact]
            facts["contents"] = self.recorder.fingerprints.digest(" ".join(hashes).encode())
        self.recorder.write("dataset", {numbered("loader", self.loader_count - 1): facts})

    def next_index(self, original: Function, batches: Any) -> Any:
        indices = original(batches)
        if self.awaits_order:
            self.awaits_order = False
            self.recorder.attempt(self.record_order, indices)
        return indices

    def record_order(self, indices: Any) -> None:
        name = numbered("loader", self.loader_count - 1)
        self.recorder.write("dataset", {f"{name}.order": self.recorder.fingerprints.digest(repr(indices).encode())})

    def next_batch(self, original: Function, batches: Any) -> Any:
        if threading.current_thread() is not threading.main_thread():  # it reads ahead, by no fixed amount
            return original(batches)
        batch = self.within("loader", original, batches)
        if self.running and self.recorder.micro_step and not self.has_optimizer:
            self.recorder.end_step(self.record_weights)
        self.recorder.attempt(self.recorder.batch, "batch", {"loaded": batch})
        return batch
