"""Prints the body of a kernel or a helper function as OpenCL C, op by op."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from clmlc.dialects import opencl
from clmlc.dialects.functions import FUNCTIONS
from clmlc.dialects.opencl.types import BOOL, FLOAT16, FLOAT64, UINT16, buffer_type_of, lanes_of
from clmlc.dialects.tensors import BFLOAT16, dtype_of
from clmlc.lowering.emit import c_functions, c_types
from clmlc.lowering.emit.c_preamble import ROUNDING_MACROS, Preamble
from clmlc.lowering.emit.c_types import CType, c_type, half_function, stored_type
from clmlc.target import Target

# How tightly an expression binds.
_SUM, _PRODUCT, _ATOM = range(3)
_LONGEST_NESTED_INDEX = 60
_ADDRESS_SPACES = {"read": "__global const ", "write": "__global ", "local": "__local "}


class PassedArray(NamedTuple):
    name: str
    declaration: str
    parameter: str


class BodyPrinter:
    """Each value gets a variable, except constants, lanes, and short indices that are used once.

    A product that only a sum uses is printed inside it, which lets drivers contract the two.
    """

    def __init__(self, target: Target, preamble: Preamble, groups: Sequence[str] | None = None):
        """`groups` names the ids of a group of one work-item, if they are passed as parameters."""
        self._groups = groups
        self.passed_arrays: list[PassedArray] = []
        """With `groups`, the local arrays, which only a kernel itself may declare."""
        self._target = target
        self._preamble = preamble
        self._lines: list[str] = []
        self._depth = 0
        self._variables = 0
        self._expressions: dict[SSAValue, tuple[str, int]] = {}
        self._printers: dict[type[Operation], Callable[[Any], None]] = {
            opencl.AdvanceOp: self._advance,
            opencl.ApplyOp: self._apply,
            opencl.ArrayOp: self._array,
            opencl.BarrierOp: self._barrier,
            opencl.BitcastOp: self._bitcast,
            opencl.BroadcastOp: self._pack,
            opencl.CastOp: self._cast,
            opencl.ConstantOp: self._constant,
            opencl.DecodeOp: self._decode,
            opencl.EncodeOp: self._encode,
            opencl.ExtractOp: self._extract,
            opencl.HalfMadOp: self._half_mad,
            opencl.IdOp: self._id,
            opencl.IndexOp: self._index,
            opencl.LoadOp: self._load,
            opencl.MatrixOp: self._matrix,
            opencl.PackOp: self._pack,
            opencl.PrefetchOp: self._prefetch,
            opencl.ReadImageOp: self._read_image,
            opencl.ShuffleOp: self._shuffle,
            opencl.StoreOp: self._store,
            opencl.WordsOp: self._words,
            opencl.WriteImageOp: self._write_image,
            func.CallOp: self._call,
            func.ReturnOp: self._return,
            scf.ForOp: self._for,
            scf.IfOp: self._if,
        }

    def parameter(self, argument: SSAValue, name: str, restrict: bool = True) -> str:
        """Gives `argument` its name, and returns its declaration."""
        self._expressions[argument] = name, _ATOM
        qualifier = "restrict " if restrict and isinstance(argument.type, opencl.BufferType) else ""
        return f"{self._declarator(argument)}{qualifier}{name}"

    def body(self, block: Block) -> str:
        """The statements of `block`, in braces."""
        self._block(block, ())
        return "\n".join(["{", *self._lines, "}\n"])

    def _line(self, text: str) -> None:
        self._lines.append("  " * self._depth + text)

    def _text(self, value: SSAValue, binding: int = _ATOM) -> str:
        """The expression for `value`, in parentheses unless it binds at least so tightly."""
        text, own = self._expressions[value]
        return text if own >= binding else f"({text})"

    def _type(self, value: SSAValue) -> CType:
        type_ = c_type(dtype_of(value), lanes_of(value))
        if type_.dtype == FLOAT64:
            self._preamble.use_doubles()
        return type_

    def _declarator(self, value: SSAValue) -> str:
        type_ = value.type
        if isinstance(type_, opencl.ImageType):
            return f"__{type_.access.data}_only image2d_t "
        if isinstance(type_, opencl.BufferType):
            return self._pointer(type_, stored_type(type_.dtype).name)
        return f"{self._type(value)} "

    def _pointer(self, buffer: opencl.BufferType, pointee: str) -> str:
        if buffer.dtype == FLOAT64:
            self._preamble.use_doubles()
        return f"{_ADDRESS_SPACES.get(buffer.access.data, '')}{pointee} *"

    def _name(self, prefix: str = "v") -> str:
        self._variables += 1
        return f"{prefix}{self._variables - 1}"

    def _define(self, value: SSAValue, text: str | None, prefix: str = "v") -> str:
        name = self._name(prefix)
        self._line(f"{self._declarator(value)}{name}{'' if text is None else ' = ' + text};")
        self._expressions[value] = name, _ATOM
        return name

    def _block(self, block: Block, destinations: Sequence[SSAValue]) -> None:
        self._depth += 1
        for op in block.ops:
            if type(op) is scf.YieldOp:
                self._assign(destinations, op.operands)
            else:
                self._printers[type(op)](op)
        self._depth -= 1

    def _assign(self, destinations: Sequence[SSAValue], values: Sequence[SSAValue]) -> None:
        """All at once: a value that may stand for one of the destinations is saved first."""
        assignments: list[str] = []
        for destination, value in zip(destinations, values, strict=True):
            if value is destination:
                continue
            text = self._text(value, _SUM)
            if isinstance(value, BlockArgument) or type(value.owner) is opencl.ExtractOp:
                saved = self._name()
                self._line(f"{self._declarator(value)}{saved} = {text};")
                text = saved
            assignments.append(f"{self._text(destination)} = {text};")
        for assignment in assignments:
            self._line(assignment)

    def _for(self, op: scf.ForOp) -> None:
        counter, *carried = op.body.block.args
        for argument, initial, result in zip(carried, op.iter_args, op.results, strict=True):
            self._define(argument, self._text(initial, _SUM), "acc")
            self._expressions[result] = self._expressions[argument]
        name = self._name("i")
        self._expressions[counter] = name, _ATOM
        if self._target.kind == "cpu" and _may_be_vectorised(op):
            self._line(self._preamble.use_scalar_loop())
        if isinstance(unroll := op.attributes.get(opencl.UNROLL), IntegerAttr):
            self._preamble.use_unrolling()
            self._line(f"#pragma unroll {unroll.value.data}")
        start, stop, step = (self._text(bound, _SUM) for bound in (op.lb, op.ub, op.step))
        self._line(f"for (int {name} = {start}; {name} < {stop}; {name} += {step}) {{")
        self._block(op.body.block, carried)
        self._line("}")

    def _if(self, op: scf.IfOp) -> None:
        for result in op.results:
            self._define(result, None)
        self._line(f"if ({self._text(op.cond)}) {{")
        self._block(op.true_region.block, op.results)
        for block in op.false_region.blocks:
            self._line("} else {")
            self._block(block, op.results)
        self._line("}")

    def _call(self, op: func.CallOp) -> None:
        name = op.callee.string_value()
        self._preamble.use_helper(name)
        arguments = ", ".join(self._text(value, _SUM) for value in op.operands)
        self._define(op.results[0], f"{name}({arguments})")

    def _return(self, op: func.ReturnOp) -> None:
        self._line(f"return {self._text(op.operands[0], _SUM)};")

    def _constant(self, op: opencl.ConstantOp) -> None:
        text = c_types.literal(op.number, self._type(op.result))
        self._expressions[op.result] = text, _SUM if text.startswith("-") else _ATOM

    def _id(self, op: opencl.IdOp) -> None:
        kind, axis = op.kind.data, op.axis.data
        if self._groups is None:
            self._define(op.result, f"get_{kind}_id({axis})", kind)
        else:
            is_zero = kind == "local" or axis >= len(self._groups)
            self._expressions[op.result] = "0" if is_zero else self._groups[axis], _ATOM

    def _arithmetic(self, operator: str, lhs: SSAValue, rhs: SSAValue) -> tuple[str, int]:
        binding = _SUM if operator in ("add", "sub") else _PRODUCT
        symbol = c_functions.ARITHMETIC[operator]
        return f"{self._text(lhs, binding)} {symbol} {self._text(rhs, binding + 1)}", binding

    def _index(self, op: opencl.IndexOp) -> None:
        lhs, rhs = op.operands
        operator = op.operator.data
        if operator in ("div", "rem"):
            # Unsigned division needs no correction for the sign.
            symbol = c_functions.ARITHMETIC[operator]
            text, binding = f"(int)((uint){self._text(lhs)} {symbol} {self._text(rhs)})", _ATOM
        elif (
            operator == "add" and (number := opencl.constant_number(rhs)) and -(2**31) < number < 0
        ):
            text, binding = f"{self._text(lhs, _SUM)} - {-number}", _SUM
        else:
            text, binding = self._arithmetic(operator, lhs, rhs)
        nests = isinstance(_only_user(op), opencl.IndexOp | opencl.AccessOp | opencl.AdvanceOp)
        if nests and len(text) < _LONGEST_NESTED_INDEX:
            self._expressions[op.results[0]] = text, binding
        else:
            self._define(op.results[0], text)

    def _apply(self, op: opencl.ApplyOp) -> None:
        function, operands, result = op.function.data, tuple(op.operands), op.results[0]
        type_ = self._type(operands[-1])
        is_rounded = function == "exact_mul"
        function = FUNCTIONS[function].plain or function
        if FUNCTIONS[function].on_words:
            if _fused_dot_product(_only_user(op)) is op:
                return
            text = self._dot_product(op, c_types.literal(0, type_))
        elif product := _fused_dot_product(op):
            (addend,) = (value for value in operands if value.owner is not product)
            text = self._dot_product(product, self._text(addend, _SUM))
        elif is_rounded:
            factors = ", ".join(self._text(value, _SUM) for value in operands)
            text = f"{self._preamble.use_rounded_product(type_)}({factors})"
        elif type_.dtype.kind == "f" and function in ("add", "sub", "mul"):
            text, binding = self._arithmetic(function, *operands)
            user = _only_user(op) if function == "mul" else None
            if type(user) is opencl.ApplyOp and user.function.data in ("add", "sub"):
                self._expressions[result] = text, binding
                return
        elif function in ROUNDING_MACROS and self._target.kind == "cpu":
            text = f"{self._preamble.use_rounding(function)}({self._text(operands[0], _SUM)})"
        elif function == "select":
            condition, a, b = map(self._text, operands)
            text = c_functions.select(condition, self._type(operands[0]), a, b, type_)
        else:
            texts = [self._text(value) for value in operands]
            constants = [opencl.constant_number(value) for value in operands]
            if function == "clip":
                (inner, first), (function, second) = c_functions.clip_order(*constants[1:])
                known = [constants[0], constants[first]]
                text = c_functions.expression(inner, type_, [texts[0], texts[first]], known)
                texts = [self._define(result, text), texts[second]]
                constants = [None, constants[second]]
            text = c_functions.expression(function, type_, texts, constants)
        self._define(result, text)

    def _dot_product(self, op: opencl.ApplyOp, addend: str) -> str:
        name = self._preamble.use_dot_product(op.function.data, lanes_of(op.result))
        return f"{name}({', '.join(self._text(word, _SUM) for word in op.operands)}, {addend})"

    def _cast(self, op: opencl.CastOp) -> None:
        source, result = self._type(op.input), self._type(op.result)
        self._define(op.result, c_types.cast(self._text(op.input), source, result))

    def _bitcast(self, op: opencl.BitcastOp) -> None:
        self._define(op.result, f"as_{self._type(op.result)}({self._text(op.input, _SUM)})")

    def _encode(self, op: opencl.EncodeOp) -> None:
        value, lanes = self._text(op.input), lanes_of(op.input)
        if op.format.data == "bf16":
            self._define(op.result, c_types.encode_bfloat16(value, lanes))
        elif self._target.kind != "cpu":
            self._define(op.result, f"{self._preamble.use_half_function('encode', lanes)}({value})")
        else:
            bits = self._define(op.result, None)
            self._line(f"{half_function('store', lanes)}({value}, 0, (half *)&{bits});")

    def _decode(self, op: opencl.DecodeOp) -> None:
        bits, lanes = self._text(op.input), lanes_of(op.input)
        if op.format.data == "bf16":
            self._define(op.result, c_types.decode_bfloat16(bits, lanes))
        elif self._target.kind != "cpu":
            self._define(op.result, f"{self._preamble.use_half_function('decode', lanes)}({bits})")
        else:
            copy = self._name()
            self._line(f"{self._type(op.input)} {copy} = {bits};")
            self._define(op.result, f"{half_function('load', lanes)}(0, (const half *)&{copy})")

    def _half_mad(self, op: opencl.HalfMadOp) -> None:
        name = self._preamble.use_half_mad(lanes_of(op.result))
        self._define(op.result, f"{name}({', '.join(self._text(x, _SUM) for x in op.operands)})")

    def _half_function(self, action: str, op: opencl.AccessOp, lanes: int) -> str:
        is_whole = lanes == 1 or op.aligned is not None
        is_global = buffer_type_of(op.buffer).access.data in ("read", "write")
        if is_whole and is_global and self._target.kind != "cpu":
            return self._preamble.use_half_function(action, lanes)
        return half_function(action, lanes)

    def _pack(self, op: opencl.PackOp | opencl.BroadcastOp) -> None:
        type_ = self._type(op.results[0])
        parts = [
            f"-(int){self._text(part)}"
            if type_.dtype == BOOL and lanes_of(part) == 1
            else self._text(part, _SUM)
            for part in op.operands
        ]
        self._define(op.results[0], f"({type_})({', '.join(parts)})")

    def _extract(self, op: opencl.ExtractOp) -> None:
        type_, start, vector = self._type(op.result), op.start.data, self._text(op.input)
        lanes = "".join(f"{lane:x}" for lane in range(start, start + type_.lanes))
        text = f"{vector if vector.isidentifier() else f'({vector})'}.s{lanes}"
        if type_.dtype == BOOL and type_.lanes == 1:
            text = f"({text} != 0)"
        self._expressions[op.result] = text, _ATOM

    def _advance(self, op: opencl.AdvanceOp) -> None:
        self._define(op.result, f"{self._text(op.buffer)} + {self._text(op.index, _PRODUCT)}", "p")

    def _words(self, op: opencl.WordsOp) -> None:
        self._define(op.result, f"({self._declarator(op.result)}){self._text(op.buffer)}", "p")

    def _array(self, op: opencl.ArrayOp) -> None:
        buffer = op.result.type
        is_half = buffer.dtype == FLOAT16  # Without cl_khr_fp16, only pointers to half exist.
        element = stored_type(UINT16 if is_half else buffer.dtype)
        name, declarator = self._name("array"), self._declarator(op.result)
        alignment = f"__attribute__((aligned({16 * element.dtype.itemsize})))"
        space = _ADDRESS_SPACES.get(buffer.access.data, "")
        declaration = f"{space}{element} {name}[{op.count.data}] {alignment};"
        if space and self._groups is not None:
            parameter = f"{space}{element} *restrict {name}"
            self.passed_arrays.append(PassedArray(name, declaration, parameter))
        else:
            self._line(declaration)
        self._expressions[op.result] = name, _ATOM
        if is_half:
            self._define(op.result, f"({declarator}){name}", "p")

    def _address(self, op: opencl.AccessOp) -> str:
        """The constant is added to the pointer, not the index, so that it folds into the load."""
        text, base, offset = self._text(op.buffer), op.base, op.offset.data
        if base is not None:
            text += f" + {self._text(base, _PRODUCT)}"
        return f"{text} {'+' if offset > 0 else '-'} {abs(offset)}" if offset else text

    def _element(self, op: opencl.AccessOp, lane: int = 0) -> str:
        buffer, base, offset = self._text(op.buffer), op.base, op.offset.data + lane
        if base is None:
            return f"{buffer}[{offset}]"
        if offset == 0:
            return f"{buffer}[{self._text(base, _SUM)}]"
        return f"({buffer} + {self._text(base, _PRODUCT)})[{offset}]"

    def _lvalue(self, op: opencl.AccessOp, stored: CType) -> str | None:
        """The memory that `op` accesses, unless that takes vloadN or vstoreN."""
        if stored.lanes == 1:
            return self._element(op)
        if self._target.kind == "cpu":
            # As fast as an aligned access, and also right for memory that the caller owns.
            pointee = self._preamble.use_unaligned(stored)
        elif op.aligned is not None:
            pointee = stored.name
        else:
            return None
        return f"*({self._pointer(buffer_type_of(op.buffer), pointee)})({self._address(op)})"

    def _load(self, op: opencl.LoadOp) -> None:
        result = op.results[0]
        dtype, lanes = buffer_type_of(op.buffer).dtype, lanes_of(result)
        stored = stored_type(dtype, lanes)
        if dtype == FLOAT16 and dtype_of(result) == UINT16:
            whole = f"*({self._pointer(buffer_type_of(op.buffer), self._type(result).name)})"
            is_whole = lanes == 1 or op.aligned is not None
            text = (
                f"{whole}({self._address(op)})"
                if is_whole
                else f"vload{lanes}(0, {self._half_bits(op)})"
            )
        elif _is_wide_unaligned_half(op, lanes):
            bits = self._name()
            self._line(f"ushort{lanes} {bits} = vload{lanes}(0, {self._half_bits(op)});")
            text = f"{half_function('load', lanes)}(0, (const half *)&{bits})"
        elif dtype == FLOAT16:
            text = f"{self._half_function('load', op, lanes)}(0, {self._address(op)})"
        elif dtype == BOOL and lanes > 1 and not self._target.vector_bool_loads:
            text = f"({stored})({', '.join(self._element(op, lane) for lane in range(lanes))})"
        else:
            text = self._lvalue(op, stored) or f"vload{lanes}(0, {self._address(op)})"
        if dtype == BOOL:
            text = c_types.cast(text, stored, stored.of(BOOL))
        elif dtype == BFLOAT16:
            text = c_types.decode_bfloat16(text, lanes)
        self._define(result, text)

    def _store(self, op: opencl.StoreOp) -> None:
        dtype, lanes = buffer_type_of(op.buffer).dtype, lanes_of(op.value)
        stored, text = stored_type(dtype, lanes), self._text(op.value)
        if dtype == BOOL:
            text = c_types.cast(text, stored.of(BOOL), stored)
        elif dtype == BFLOAT16:
            text = c_types.encode_bfloat16(text, lanes)
        if _is_wide_unaligned_half(op, lanes):
            bits = self._name()
            self._line(f"ushort{lanes} {bits};")
            self._line(f"{half_function('store', lanes)}({text}, 0, (half *)&{bits});")
            self._line(f"vstore{lanes}({bits}, 0, {self._half_bits(op)});")
        elif dtype == FLOAT16:
            function = self._half_function("store", op, lanes)
            self._line(f"{function}({text}, 0, {self._address(op)});")
        elif lvalue := self._lvalue(op, stored):
            self._line(f"{lvalue} = {text};")
        else:
            self._line(f"vstore{lanes}({text}, 0, {self._address(op)});")

    def _half_bits(self, op: opencl.AccessOp) -> str:
        return f"({self._pointer(buffer_type_of(op.buffer), 'ushort')})({self._address(op)})"

    def _prefetch(self, op: opencl.PrefetchOp) -> None:
        if buffer_type_of(op.buffer).access.data in ("read", "write"):
            self._line(f"{self._preamble.use_prefetch()}({self._address(op)});")

    def _coordinates(self, op: opencl.ReadImageOp | opencl.WriteImageOp) -> str:
        return f"(int2)({self._text(op.x, _SUM)}, {self._text(op.y, _SUM)})"

    def _read_image(self, op: opencl.ReadImageOp) -> None:
        sampler = "" if op.inside is not None else f"{self._preamble.use_sampler()}, "
        arguments = f"{self._text(op.image)}, {sampler}{self._coordinates(op)}"
        is_bits = dtype_of(op.result) == UINT16
        function = self._preamble.use_texel_bits() if is_bits else "read_imagef"
        self._define(op.result, f"{function}({arguments})")

    def _write_image(self, op: opencl.WriteImageOp) -> None:
        image, value = self._text(op.image), self._text(op.value)
        self._line(f"write_imagef({image}, {self._coordinates(op)}, {value});")

    def _shuffle(self, op: opencl.ShuffleOp) -> None:
        value, mask, scratch = map(self._text, op.operands)
        call = f"{self._preamble.use_shuffle()}(as_int({value}), {mask}, (__local int *){scratch})"
        self._define(op.result, f"as_{self._type(op.result)}({call})")

    def _matrix(self, op: opencl.MatrixOp) -> None:
        *values, scratch = map(self._text, op.operands)
        name = self._preamble.use_matrix(op.kind.data)
        self._define(op.result, f"{name}({', '.join(values)}, (__local int *){scratch})")

    def _barrier(self, op: opencl.BarrierOp) -> None:
        also_global = "" if op.global_memory is None else " | CLK_GLOBAL_MEM_FENCE"
        self._line(f"barrier(CLK_LOCAL_MEM_FENCE{also_global});")


def _only_user(op: Operation) -> Operation | None:
    """The op that uses the result, if there is just one use and it is in the same block."""
    use = op.results[0].get_unique_use()
    return use.operation if use is not None and use.operation.parent is op.parent else None


def _may_be_vectorised(loop: scf.ForOp) -> bool:
    """Whether a driver might compute several turns at once. It leaves loops of vectors alone."""
    accesses = (op for op in loop.body.walk() if isinstance(op, opencl.LoadOp | opencl.StoreOp))
    values = (op.results[0] if isinstance(op, opencl.LoadOp) else op.value for op in accesses)
    return all(lanes_of(value) == 1 for value in values)


def _fused_dot_product(op: Operation | None) -> opencl.ApplyOp | None:
    """If `op` is a sum, a dot product that nothing else uses. One instruction does both."""
    if type(op) is opencl.ApplyOp and op.function.data == "add":
        for term in (value.owner for value in reversed(op.operands)):
            if (
                type(term) is opencl.ApplyOp
                and FUNCTIONS[term.function.data].on_words
                and _only_user(term) is op
            ):
                return term
    return None


def _is_wide_unaligned_half(op: opencl.AccessOp, lanes: int) -> bool:
    """PoCL's wide vstore_half crashes unless aligned, so these go through a variable."""
    return buffer_type_of(op.buffer).dtype == FLOAT16 and lanes >= 8 and op.aligned is None
