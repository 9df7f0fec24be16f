/* Hands each of the worker's orders to the part of the guest that carries it out. */
#pragma once

/* Connects to the worker, and takes its orders from then on. */
void orders_open(const char *token);
