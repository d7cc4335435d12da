"""Plain PyTorch code to run under KEEL_ALLOCATOR=paged, one module a topic.

Each scenario gets a forked process, so that it starts with no memory held and no counts.
"""
