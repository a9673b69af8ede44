#!/bin/sh
CUDA_VISIBLE_DEVICES=0 python "$(dirname "$0")/train.py" "$@"
