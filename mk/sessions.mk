# The guest has the scripts for sessions built in.

$(BUILD)/guest/obj/daemon/guest/worker/session_script.o: $(wildcard daemon/guest/worker/session_*.sh)
