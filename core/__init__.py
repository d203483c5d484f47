"""Marking and detection, with no SQL, queue or HTTP."""
