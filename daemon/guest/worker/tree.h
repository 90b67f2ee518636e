#pragma once

#define tree_work NULL
