"""The one lock on state that the whole process shares.

A forked child has only the thread that forked it. If another thread held a lock at that moment,
the child would wait for it for ever. So a fork takes this lock first, and whatever has a lock of
its own (LLVM, the dynamic loader, an import) is used only under this one.
"""

import os
import threading

PROCESS_LOCK = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=PROCESS_LOCK.acquire,
        after_in_parent=PROCESS_LOCK.release,
        after_in_child=PROCESS_LOCK.release,
    )
