// The binaries link jemalloc. JSON and Struct values are trees of small
// allocations, and glibc's allocator takes a third of a loaded server's time.

// Use one arena and small thread caches, because each RPC has its own thread.
// Return unused pages to the OS within one second.
extern "C" const char* malloc_conf;
const char* malloc_conf =
    "narenas:1,tcache_max:256,tcache_nslots_small_max:32,thp:never,"
    "background_thread:true,max_background_threads:1,"
    "dirty_decay_ms:1000,muzzy_decay_ms:0";
