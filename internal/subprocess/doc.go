// Package subprocess keeps the user's commands apart from the signals that are meant for imgsync.
package subprocess
