"""What running a kernel takes: the compile cache, the loader, the thread pool and working memory."""
