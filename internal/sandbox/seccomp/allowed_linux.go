package seccomp

// allowed lists the system calls that pass unless a rule catches them first.
// A name that an architecture lacks is skipped there.
const allowed = `
read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek sendfile splice tee copy_file_range
open openat openat2 creat close close_range dup dup2 dup3 fcntl flock ioctl pipe pipe2
stat fstat lstat newfstatat fstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat
getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir rename renameat renameat2
link linkat symlink symlinkat unlink unlinkat mknod mknodat truncate ftruncate fallocate
chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat umask utime utimes utimensat futimesat
getxattr lgetxattr fgetxattr getxattrat listxattr llistxattr flistxattr listxattrat
setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr fremovexattr removexattrat
sync syncfs fsync fdatasync sync_file_range fadvise64 readahead cachestat
io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents

select pselect6 poll ppoll epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
eventfd eventfd2 signalfd signalfd4 inotify_init inotify_init1 inotify_add_watch inotify_rm_watch

brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall munlockall mseal
memfd_create membarrier pkey_alloc pkey_free pkey_mprotect map_shadow_stack get_mempolicy set_mempolicy mbind

clone fork vfork execve execveat exit exit_group wait4 waitid pidfd_open
set_tid_address set_robust_list rseq arch_prctl prctl restart_syscall uretprobe
futex futex_waitv futex_wake futex_wait futex_requeue
getpid getppid gettid getpgid getpgrp setpgid getsid setsid
getuid geteuid getresuid getgid getegid getresgid getgroups capget capset
setuid setreuid setresuid setfsuid setgid setregid setresgid setfsgid setgroups
getrlimit setrlimit prlimit64 getrusage getpriority setpriority ioprio_get ioprio_set
sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam sched_getattr sched_setattr
sched_getscheduler sched_setscheduler sched_get_priority_max sched_get_priority_min sched_rr_get_interval
seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self
uname sysinfo getcpu getrandom

rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack pause
kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal

time times gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep alarm getitimer setitimer
timer_create timer_delete timer_settime timer_gettime timer_getoverrun timerfd_create timerfd_settime timerfd_gettime

socket socketpair bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt
sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg
` + ipc

// ipc reaches whatever shares the IPC namespace.
const ipc = `
shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl
mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr
`

// absent calls answer ENOSYS and are not reported. Libraries try them as a
// matter of course, and fall back on older ones whose arguments a filter can see.
const absent = `clone3 io_uring_setup io_uring_enter io_uring_register`
