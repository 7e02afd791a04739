"""Linking C for two microcontrollers, and running it on a simulated ATmega328.

Needs Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi, gcc-avr, avr-libc and simavr.
"""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

TARGETS = {
    "Cortex-M0": ("arm-none-eabi-", "-mcpu=cortex-m0", "-mthumb"),
    "ATmega328": ("avr-", "-mmcu=atmega328p"),
}
SMALL = "-Os", "-ffreestanding", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"

_RUN = re.compile(r"^(?=\w+ run\()", re.M)
_SIMULATED = """
#include <avr/interrupt.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>
#include <stdlib.h>
{source}
static const {type} rows[][{columns}] PROGMEM = {{{rows}}};
static void put(char c) {{ while (!(UCSR0A & 1 << UDRE0)); UDR0 = c; }}
static void say(long n) {{
  char text[12];
  for (char *c = ltoa(n, text, 10); *c; c++) put(*c);
  put('\\n');
}}
int main(void) {{
  {type} x[{columns}];
  UCSR0B = 1 << TXEN0;
  TCCR1B = 1;  /* the timer counts cycles */
  for (unsigned row = 0; row < sizeof rows / sizeof x; row++) {{
    memcpy_P(x, rows[row], sizeof x);
    TCNT1 = 0;
    long result = run(x);
    say(TCNT1);
    say(result);
    {more}
  }}
  cli();
  sleep_mode();
}}
"""


class Linked(NamedTuple):
    """A program's bytes of flash and of static RAM, and the names of its functions and data."""

    flash: int
    ram: int
    symbols: set[str]


def have_toolchains():
    """Whether the simulator and both compilers are there, each with its C library."""
    compilers = [f"{prefix}gcc" for prefix, *_ in TARGETS.values()]
    if not all(map(shutil.which, [*compilers, "simavr"])):
        return False
    libraries = (_output(compiler, "-print-file-name=libc.a").strip() for compiler in compilers)
    return all(Path(library).is_absolute() for library in libraries)


def label_call(header, regression=False):
    """A header of the format "embedded", and a function `run` that gives its label or value."""
    body = "int32_t s; model_scores(x, &s); return s;" if regression else "return model_label(x);"
    return f"{header}\n{'int32_t' if regression else 'int'} run(const int16_t *x) {{ {body} }}\n"


def link(source, target="Cortex-M0", flags=(), as_cpp=False):
    """Link the function `run` with all that it needs, but without a program's start-up code."""
    prefix, *machine = TARGETS[target]
    if as_cpp:
        source = re.sub(_RUN, 'extern "C" ', source)
    machine += ["-x", "c++", "-std=c++11", "-fno-exceptions"] if as_cpp else ["-std=c99"]
    with tempfile.TemporaryDirectory() as folder:
        program = _compile(source, folder, prefix, *machine, "-nostartfiles", "-Wl,-e,run", *flags)
        text, data = map(int, _output(f"{prefix}size", program).splitlines()[1].split()[:2])
        # Its total of zeroed data would include the linker's padding.
        zeroed = re.findall(r"^\.bss +(\d+)", _output(f"{prefix}size", "-A", program), re.M)
        listed = _output(f"{prefix}nm", "--size-sort", program).splitlines()
    return Linked(text + data, data + sum(map(int, zeroed)), {line.split()[-1] for line in listed})


def simulate(source, rows, more=""):
    """For each row: the cycles of `run`, up to 65,535; its result; and what `more` may `say`."""
    is_float = rows.dtype.kind == "f"
    program = _SIMULATED.format(
        source=re.sub(_RUN, "__attribute__((noinline)) ", source),
        type="float" if is_float else "int16_t",
        columns=rows.shape[1],
        rows=",\n".join("{" + ", ".join(map(repr, row)) + "}" for row in rows.tolist()),
        more=more,
    )
    with tempfile.TemporaryDirectory() as folder:
        built = _compile(program, folder, *TARGETS["ATmega328"], "-std=c99")
        printed = _output("simavr", "-m", "atmega328p", "-f", "16000000", built)
    numbers = re.findall(r"(-?\d+)\.+$", printed, re.M)  # simavr prints a line's end as dots
    return np.array(numbers, dtype=int).reshape(len(rows), -1)


def _compile(source, folder, prefix, *flags):
    path, program = Path(folder, "main.c"), Path(folder, "main.elf")
    path.write_text(source)
    _output(f"{prefix}gcc", *SMALL, *flags, path, "-o", program)
    return program


def _output(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout + done.stderr
