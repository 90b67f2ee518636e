/* The seccomp filter of a sandbox. */
#pragma once

/* A descriptor, inherited across exec, from which the program can be read; or -1 with errno set. */
int seccomp_filter_open(void);
