#!/bin/bash
# Makes $? what __sandboxd_status is, without starting a process.
# shellcheck disable=SC2154

__sandboxd_return() { \builtin unset -f __sandboxd_return; \builtin return "$1"; };
__sandboxd_return "$__sandboxd_status";
