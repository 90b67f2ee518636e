/* A clock that moves only when a test says so. mk/unit.mk routes the daemon's timers through it. */
#pragma once

/* Wakes the timers that are then due. They fire when the loop next runs. */
void clock_advance(double seconds);
