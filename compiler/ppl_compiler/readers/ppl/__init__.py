"""The Path-based Policy Language."""

SIGNATURE = r"^[ \t]*(?:define\s+\w+\s+[^=\s]|include\s+\"[^\"]*\"\s*;|default\s+deny\s*;|\w+\s+\w+\s*\{\s*[<*])"
