import os
import sys

import pytest
from support import execute, script

from sacred_guard.runtime.descriptors import Descriptor

OPENING = """
import os, posix
from sacred_guard.runtime.descriptors import Descriptor

def close_each():
    for number in range(3, 2000):
        try:
            os.close(number)
        except OSError:
            pass

def cover_each():
    for number in (named.number, nameless.number):
        os.dup2(1, number)

theirs = os.open("theirs", os.O_WRONLY | os.O_CREAT)
named, nameless = Descriptor("named", os.O_RDWR | os.O_CREAT | os.O_TRUNC), Descriptor.nameless()
os.write(named.number, b"kept")
os.write(nameless.number, b"kept")
"""


@pytest.mark.parametrize("closing", ["os.closerange(3, 2000)", "close_each()", "cover_each()"])
def test_the_guards_files_outlast_a_program_that_closes_every_descriptor(closing):
    check = """
assert os.pread(named.number, 9, 0) == os.pread(nameless.number, 9, 0) == b"kept"
print(os.path.exists(f"/dev/fd/{theirs}"))
"""
    done = execute(sys.executable, script(OPENING, closing, check))
    assert done.stdout.strip() == str(closing == "cover_each()")


def test_a_number_that_native_code_closed_and_reused_is_left_to_the_program():
    check = """
taken = named.number, nameless.number
posix.closerange(3, 2000)
mine = os.open("mine", os.O_WRONLY | os.O_CREAT)
for number in taken:
    posix.dup2(mine, number)
assert os.pread(named.fileno(), 9, 0) == b"kept"
named.close()
nameless.close()
for number in taken:
    os.write(number, b"mine")
"""
    execute(sys.executable, script(OPENING, check))
    with open("mine") as file:
        assert file.read() == "minemine"


def test_a_file_closes_with_its_last_reference_and_os_is_restored():
    check = """
number = named.number
del named
nameless.close()
assert not os.path.exists(f"/dev/fd/{number}")
assert (os.close, os.closerange, os.dup2) == (posix.close, posix.closerange, posix.dup2)
"""
    assert execute(sys.executable, script(OPENING, check)).stderr == ""


def test_a_closed_file_is_not_opened_again():
    with Descriptor("file", os.O_WRONLY | os.O_CREAT) as file:
        pass
    with pytest.raises(OSError):
        file.fileno()
