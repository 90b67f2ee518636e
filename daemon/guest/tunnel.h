#pragma once

#define tunnel_connect NULL
#define tunnel_listen NULL
#define tunnel_accept NULL
