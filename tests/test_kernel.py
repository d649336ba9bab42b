import os
import shutil
import subprocess
import sys

import fedvec.kernel

CALLEE = "from fedvec.kernel import in_place_kernel\n@in_place_kernel\ndef inner():\n    return {}\n"
CALLER = """
from fedvec.kernel import kernel
from fedvec.world.callee import inner
@kernel
def outer():
    return inner()
"""
CALL = "from fedvec.groups.caller import outer; print(outer(), len(outer.stats.cache_hits))"


def test_the_cache_lasts_until_a_callee_in_another_file_changes(tmp_path):
    package = tmp_path / "fedvec"
    for folder in "", "world", "groups", "methods":
        (package / folder).mkdir()
        (package / folder / "__init__.py").touch()
    shutil.copy(fedvec.kernel.__file__, package)
    (package / "groups" / "caller.py").write_text(CALLER)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}

    def result_and_hits(path, source):
        (package / path).write_text(source)
        output = subprocess.check_output([sys.executable, "-B", "-c", CALL], cwd=tmp_path, env=environment)
        return [int(word) for word in output.split()]

    assert result_and_hits("world/callee.py", CALLEE.format(1)) == [1, 0]
    assert result_and_hits("methods/above.py", "# no kernel below can call this\n") == [1, 1]
    assert result_and_hits("world/callee.py", CALLEE.format(2)) == [2, 0]
